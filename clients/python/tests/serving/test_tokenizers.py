"""The server's tokens, against those of Python's tokenizers."""

import pytest
from text_models import TOKENS, saved
from tokenizers import Tokenizer, models, normalizers, pre_tokenizers

import tensorwire as tw

TEXTS = [
    "Hello,  world!! It's 3.14... (so-so)",
    "  spaces at both ends  ",
    "naïve café ÅNGSTRÖM ﬁne ½ \uff14\uff12 x² a_b",
    "日本語、中文。𠀀𠀁x 한국어",
    "emoji 🙂👨‍👩‍👧 ok",
    "tabs\tand\nlines\r\n\n x\u00a0y",
    "ΣΊΣΥΦΟΣ İstanbul ß",
    "हिन्दी ภาษาไทย العربية ٤٢",
    "$5 ^_^ ~`| --x--",
]
BEHAVIORS = "removed", "isolated", "merged_with_previous", "merged_with_next", "contiguous"

STEPS = {
    "bert": (normalizers.BertNormalizer(), pre_tokenizers.BertPreTokenizer()),
    "cased": (normalizers.BertNormalizer(lowercase=False), pre_tokenizers.BertPreTokenizer()),
    "lower": (normalizers.Lowercase(), pre_tokenizers.Whitespace()),
    "stripped": (
        normalizers.Sequence([normalizers.NFKD(), normalizers.StripAccents(), normalizers.Strip()]),
        pre_tokenizers.WhitespaceSplit(),
    ),
    "bytes": (None, pre_tokenizers.ByteLevel()),
    "digit": (None, pre_tokenizers.Sequence([pre_tokenizers.Digits(True)])),
    "digits": (None, pre_tokenizers.Digits()),
    "metaspace": (None, pre_tokenizers.Metaspace()),
    **{f"split_{how}": (None, pre_tokenizers.Split("-", how)) for how in BEHAVIORS},
    **{f"punctuation_{how}": (None, pre_tokenizers.Punctuation(how)) for how in BEHAVIORS},
}


@pytest.mark.parametrize("name", STEPS)
def test_texts_are_cut_into_the_same_words(tmp_path, name):
    normalizer, pre_tokenizer = STEPS[name]
    normal = [normalizer.normalize_str(text) if normalizer else text for text in TEXTS]
    words = {word for text in normal for word, _ in pre_tokenizer.pre_tokenize_str(text)}
    vocabulary = {word: at for at, word in enumerate(["[UNK]", *sorted(words)])}
    # With no pieces that continue a word, one that is cut elsewhere is unknown.
    tokenizer = Tokenizer(models.WordPiece(vocabulary, max_input_chars_per_word=1000))
    tokenizer.normalizer, tokenizer.pre_tokenizer = normalizer, pre_tokenizer
    tw.publish(name, lambda input_ids: input_ids, TOKENS, tokenizer=saved(tmp_path, tokenizer))
    for text in TEXTS:
        assert tw.published(name)(text)[0].tolist() == tokenizer.encode(text).ids, text
