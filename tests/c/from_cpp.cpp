// Both headers compile as C++, and link with the library compiled as C.
#include <memory>
#include <string>
#include <vector>

#include "bpe.h"
#include "tokenizer_data.h"

int main() {
    bpe_tokenizer *loaded = nullptr;
    if (bpe_load_memory(bpe_tokenizer_data, bpe_tokenizer_data_size, &loaded) != BPE_OK) return 1;
    std::unique_ptr<bpe_tokenizer, decltype(&bpe_free)> tokenizer(loaded, bpe_free);
    const std::string text = "hi!";
    std::vector<uint32_t> ids(text.size() + 3);
    size_t count = 0;
    bpe_encode(tokenizer.get(), text.data(), text.size(), BPE_ADD_BOS | BPE_ADD_EOS, ids.data(), ids.size(), &count);
    ids.resize(count);
    return ids != std::vector<uint32_t>{257, 256, '!', 258};
}
