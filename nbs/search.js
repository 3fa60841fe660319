// Quarto's search finds only whole phrases. This one takes a query's words in any order, and ranks what users look for first.
"use strict";

if (window.fuseSearch) {
  const FILLERS = new Set("a an and are can do does for how i in into is it my n of on the to what with".split(" "));
  const FAVOURED = { _recipes: 1.2, "index.html": 1, _manual: 0.7, _core: 0.4 };
  const byPhrase = window.fuseSearch, placeOf = href => href.replace(/\?[^#]*/, "");
  const wordsOf = text => (text.toLowerCase().match(/[\p{L}\p{N}_]+/gu) ?? []).filter(word => !FILLERS.has(word));

  // A word also finds the longer words that begin with it, unless it is as short as "C".
  const patternFor = word => new RegExp(word.length < 3 ? `\\b${word}\\b` : `\\b${word.replace(/(?<=...)s$/, "")}`, "i");

  // Zero unless the section has every word. Words in a heading count most, and the more so the shorter it is.
  const score = (section, patterns) => {
    const anchor = section.href.split("#")[1]?.replaceAll("-", " "); // the index leaves out a page's first heading
    const heading = section.section || anchor || section.title, found = text => patterns.filter(word => word.test(text)).length;
    if (found(`${section.title} ${heading} ${section.text}`) < patterns.length) return 0;
    const favour = Object.entries(FAVOURED).find(([name]) => section.href.includes(name))?.[1] ?? 0;
    return 1 + favour + 2 * found(`${section.title} ${heading}`) / patterns.length + found(heading) / (wordsOf(heading).length || 1);
  };

  window.fuseSearch = async (query, fuse, options) => {
    const phrases = await byPhrase(query, fuse, options), words = wordsOf(query), patterns = words.map(patternFor);
    if (!words.length) return phrases;
    const excerpt = text => highlightMatch(words.find(word => text.toLowerCase().includes(word)) ?? query, text);
    const ranked = fuse.getIndex().docs
      .map(section => ({ ...section, score: score(section, patterns) }))
      .filter(section => section.score)
      .sort((a, b) => b.score - a.score)
      .slice(0, options.limit)
      .map(section => ({ ...section, text: excerpt(section.text) }));
    const seen = new Set(ranked.map(section => section.href));
    return [...ranked, ...phrases.filter(result => !seen.has(placeOf(result.href)))].slice(0, options.limit);
  };
}
