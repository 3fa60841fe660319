// Quarto's search finds only whole phrases. This adds the sections that have all of the query's words, in any order.
"use strict";

if (window.fuseSearch) {
  const FILLERS = new Set("a an and can do for how i in into is it my n of on the to with".split(" "));
  const byPhrase = window.fuseSearch, placeOf = href => href.replace(/\?[^#]*/, "");

  // Zero unless the section has every word. Words in a heading count most, and a recipe comes before the source.
  const score = (section, words) => {
    const heading = `${section.title} ${section.section}`.toLowerCase(), text = section.text.toLowerCase();
    if (!words.every(word => heading.includes(word) || text.includes(word))) return 0;
    return 1 + words.filter(word => heading.includes(word)).length + 2 * section.href.includes("_recipes/");
  };

  window.fuseSearch = async (query, fuse, options) => {
    const found = await byPhrase(query, fuse, options), seen = new Set(found.map(result => placeOf(result.href)));
    const words = query.toLowerCase().split(/[\s,?]+/).filter(word => word && !FILLERS.has(word))
      .map(word => word.replace(/(?<=...)s$/, ""));
    if (!words.length) return found;
    const more = fuse.getIndex().docs
      .map(section => ({ ...section, score: score(section, words) }))
      .filter(section => section.score && !seen.has(section.href))
      .sort((a, b) => b.score - a.score)
      .slice(0, Math.max(0, options.limit - found.length));
    const excerpt = text => highlightMatch(words.find(word => text.toLowerCase().includes(word)) ?? query, text);
    return [...found, ...more.map(section => ({ ...section, text: excerpt(section.text) }))];
  };
}
