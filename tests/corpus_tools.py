"""A corpus in small sizes, so that a few lines of text reach every boundary, and ways to read one."""

from bpe_nbdev.corpus import as_conversations, as_corpus
from bpe_nbdev.corpus.batches import TextBatch, one_document, whole_documents
from bpe_nbdev.corpus.options import Sizes


def small(size, **others):
    """Slices and jobs of about this size."""
    return Sizes(slice_bytes=size, job_bytes=2 * size, block_bytes=size)._replace(**others)


def sized(corpus, sizes, conversations=False):
    return (as_conversations if conversations else as_corpus)(corpus).with_sizes(sizes)


def read_whole(corpus):
    """Each document of anything that stands for a corpus. Those of files are bytes."""
    return list(whole_documents(as_corpus(corpus).read()))


def in_blocks(document, size):
    """As a reader gives a long document."""
    blocks = (document[start : start + size] for start in range(0, len(document), size))
    return list(one_document(blocks)) or [TextBatch([document])]
