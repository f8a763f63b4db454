"""The contents of tokenizer.json, for the two kinds of tokenizer that GGUF holds."""

SPECIAL = ["<unk>", "<s>", "</s>"]
MERGES = [["t", "h"], ["e", "s"], ["th", "e"]]


def bpe(alphabet, pre_tokenizer, byte_fallback):
    pieces = [*SPECIAL, *alphabet, *map("".join, MERGES)]
    return {
        "added_tokens": [
            {"id": number, "content": text, "special": True} for number, text in enumerate(SPECIAL)
        ],
        "pre_tokenizer": pre_tokenizer,
        "model": {
            "type": "BPE",
            "byte_fallback": byte_fallback,
            "vocab": {piece: number for number, piece in enumerate(pieces)},
            "merges": MERGES,
        },
    }


def byte_level():
    """As in GPT-2, a byte that does not print stands as a character from U+0100 on."""
    printing = [chr(byte) for byte in range(256) if chr(byte).isprintable() and byte != 32]
    alphabet = printing + [chr(256 + index) for index in range(256 - len(printing))]
    cutting = {"type": "ByteLevel", "add_prefix_space": False, "use_regex": True}
    return bpe(alphabet, cutting, byte_fallback=False)


def sentencepiece():
    alphabet = [f"<0x{byte:02X}>" for byte in range(256)] + list("▁thes")
    cutting = {"type": "Metaspace", "replacement": "▁", "prepend_scheme": "first", "split": False}
    return bpe(alphabet, cutting, byte_fallback=True)
