"""Writes a small Llama model with random weights to the file that its argument names."""

import sys

import gguf  # type: ignore[import-not-found, unused-ignore]
import numpy  # type: ignore[import-not-found, unused-ignore]

LAYERS = 8
WIDTH = 512
HEADS = 8
FEED_FORWARD = 1536
VOCABULARY = 4096
CONTEXT = 2048
QUANTISATION = gguf.GGMLQuantizationType.Q8_0

# A shape with one size is a norm's; the others are rows and columns.
OUTER_SHAPES: dict[str, tuple[int, ...]] = {
    "token_embd": (VOCABULARY, WIDTH),
    "output_norm": (WIDTH,),
    "output": (VOCABULARY, WIDTH),
}
LAYER_SHAPES: dict[str, tuple[int, ...]] = {
    "attn_norm": (WIDTH,),
    "attn_q": (WIDTH, WIDTH),
    "attn_k": (WIDTH, WIDTH),
    "attn_v": (WIDTH, WIDTH),
    "attn_output": (WIDTH, WIDTH),
    "ffn_norm": (WIDTH,),
    "ffn_gate": (FEED_FORWARD, WIDTH),
    "ffn_up": (FEED_FORWARD, WIDTH),
    "ffn_down": (WIDTH, FEED_FORWARD),
}


def main(path: str) -> None:
    writer = gguf.GGUFWriter(path, "llama")
    writer.add_name("random")
    writer.add_file_type(gguf.LlamaFileType.MOSTLY_Q8_0)
    writer.add_block_count(LAYERS)
    writer.add_context_length(CONTEXT)
    writer.add_embedding_length(WIDTH)
    writer.add_feed_forward_length(FEED_FORWARD)
    writer.add_head_count(HEADS)
    writer.add_head_count_kv(HEADS)
    writer.add_rope_dimension_count(WIDTH // HEADS)
    writer.add_layer_norm_rms_eps(1e-5)
    writer.add_vocab_size(VOCABULARY)
    writer.add_tokenizer_model("no_vocab")

    shapes = OUTER_SHAPES | {
        f"blk.{layer}.{name}": shape
        for layer in range(LAYERS)
        for name, shape in LAYER_SHAPES.items()
    }
    random = numpy.random.default_rng(0)
    for name, shape in shapes.items():
        if len(shape) == 1:
            writer.add_tensor(f"{name}.weight", numpy.ones(shape, numpy.float32))
        else:
            weights = gguf.quantize(0.02 * random.standard_normal(shape, numpy.float32), QUANTISATION)
            writer.add_tensor(f"{name}.weight", weights, raw_dtype=QUANTISATION)

    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


if __name__ == "__main__":
    main(sys.argv[1])
