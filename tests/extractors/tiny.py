"""Random weights in local files, for networks that are slow or cannot be downloaded everywhere."""

import torch


def lively(network):
    """PyTorch's usual initialisation lets the input fade out, and then any two inputs would pass as equal."""
    torch.manual_seed(0)
    for layer in network.modules():
        if isinstance(layer, torch.nn.Conv2d | torch.nn.Linear):
            torch.nn.init.kaiming_uniform_(layer.weight, nonlinearity="relu")
        elif isinstance(layer, torch.nn.BatchNorm2d):
            layer.momentum = 1
            torch.nn.init.uniform_(layer.weight, 0.2, 0.4)
            torch.nn.init.uniform_(layer.bias, 0, 0.5)
    if any(isinstance(layer, torch.nn.BatchNorm2d) for layer in network.modules()):
        with torch.no_grad():
            network.train()(torch.randn(2, 3, 4, 4).repeat_interleave(24, 2).repeat_interleave(24, 3))
    return network.eval()


def saved(network, folder):
    torch.save(network.state_dict(), folder / "weights.pth")
    return folder / "weights.pth"


def whisper(folder, **settings):
    from transformers import WhisperConfig, WhisperFeatureExtractor, WhisperModel

    sizes = {"layers": 1, "attention_heads": 1, "ffn_dim": 16}
    halves = {f"{half}_{name}": size for half in ("encoder", "decoder") for name, size in sizes.items()}
    torch.manual_seed(0)
    WhisperModel(WhisperConfig(d_model=16, init_std=0.2, **halves | settings)).save_pretrained(folder)
    WhisperFeatureExtractor().save_pretrained(folder)
    return folder


def wav2vec2(folder, kind="wav2vec2", **settings):
    from transformers import AutoConfig, AutoModel, Wav2Vec2FeatureExtractor

    sizes = {"hidden_size": 16, "num_hidden_layers": 2, "num_attention_heads": 1, "intermediate_size": 16}
    torch.manual_seed(0)
    AutoModel.from_config(AutoConfig.for_model(kind, conv_dim=[8] * 7, **sizes, **settings)).save_pretrained(folder)
    Wav2Vec2FeatureExtractor().save_pretrained(folder)
    return folder


def bert(folder, words):
    from transformers import BertConfig, BertModel, BertTokenizer

    vocabulary = dict.fromkeys(["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", ":", *words])
    sizes = {"hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 2, "intermediate_size": 32}
    torch.manual_seed(0)
    BertModel(BertConfig(vocab_size=len(vocabulary), initializer_range=0.2, **sizes)).save_pretrained(folder)
    BertTokenizer({word: number for number, word in enumerate(vocabulary)}).save_pretrained(folder)
    return folder


def tokenizer(words, **settings):
    """A token a word, between [CLS] and [SEP], for a model of any architecture."""
    from tokenizers import Tokenizer, models, pre_tokenizers, processors
    from transformers import PreTrainedTokenizerFast

    special = {f"{name}_token": f"[{name.upper()}]" for name in ("pad", "unk", "cls", "sep", "mask")}
    vocabulary = {word: number for number, word in enumerate([*special.values(), ":", *words])}
    backend = Tokenizer(models.WordLevel(vocabulary, "[UNK]"))
    backend.pre_tokenizer = pre_tokenizers.Whitespace()
    backend.post_processor = processors.BertProcessing(("[SEP]", 3), ("[CLS]", 2))
    return PreTrainedTokenizerFast(tokenizer_object=backend, **special, **settings)


CHAT = "{% for m in messages %}<s>{{ m.role }}\n{{ m.content }}</s>{% endfor %}<s>assistant\n{# kept #}"


def language_model(folder, kind="llama", chat=CHAT, **settings):
    """It has a token a byte, so that a prompt's tokens are the same whether it is read whole or in parts."""
    from tokenizers import Tokenizer, models, pre_tokenizers
    from transformers import AutoConfig, AutoModelForCausalLM, PreTrainedTokenizerFast

    alphabet = ["<s>", "</s>", *sorted(pre_tokenizers.ByteLevel.alphabet())]
    backend = Tokenizer(models.BPE({piece: number for number, piece in enumerate(alphabet)}, []))
    backend.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokens = PreTrainedTokenizerFast(tokenizer_object=backend, bos_token="<s>", eos_token="</s>", chat_template=chat)
    tokens.save_pretrained(folder)
    sizes = {"hidden_size": 32, "num_hidden_layers": 3, "num_attention_heads": 2, "vocab_size": len(alphabet)}
    if kind not in ("gpt2", "bloom", "mamba"):
        sizes |= {"intermediate_size": 32, "num_key_value_heads": 1, "head_dim": 16}
    ids = {"bos_token_id": 0, "eos_token_id": 1, "pad_token_id": 1}
    torch.manual_seed(0)
    config = AutoConfig.for_model(kind, **{"initializer_range": 0.2} | ids | sizes | settings)
    AutoModelForCausalLM.from_config(config).save_pretrained(folder)
    return folder
