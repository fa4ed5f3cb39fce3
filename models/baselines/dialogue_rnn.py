"""DialogueRNN (Majumder et al. 2019): bidirectional, with attention over the emotion states."""

import torch
from torch import Tensor, nn

from scmm.models.baselines.layers import History, MatchingAttention, dense, one_hot
from scmm.models.baselines.options import DialogueRnnOptions
from scmm.models.contract import Batch, Encoding, Model, Widths
from scmm.models.layers import reverse_turns
from scmm.models.stacked import gru_step


class Direction(nn.Module):
    """One pass through a dialogue. At turn t, with utterance u_t by speaker s:

    g_t = GRU_G(g_{t-1}, u_t ⊕ q_s)                 the global state
    c_t = Σ_{k<t} softmax_k(u_tᵀ W_α g_k) g_k       the context
    q_s = GRU_P(q_s, u_t ⊕ c_t)                     the speaker's state; the listeners keep theirs
    e_t = GRU_E(e_{t-1}, q_s)                       the emotion state
    """

    def __init__(self, inputs: int, options: DialogueRnnOptions) -> None:
        super().__init__()
        self.global_width, self.party_width = overall, party = options.global_state, options.party_state
        self.utterance_to_global = nn.Linear(inputs, 3 * overall)
        self.party_to_global = nn.Linear(party, 3 * overall, bias=False)
        self.global_to_global = nn.Linear(overall, 3 * overall)
        self.attention = nn.Linear(inputs, overall, bias=False)
        self.utterance_to_party = nn.Linear(inputs, 3 * party)
        self.context_to_party = nn.Linear(overall, 3 * party, bias=False)
        self.party_to_party = nn.Linear(party, 3 * party)
        self.emotion = nn.GRU(party, options.emotion_state, batch_first=True)
        self.dropout = nn.Dropout(options.state_dropout)

    def forward(self, utterances: Tensor, speaking: Tensor) -> Tensor:
        """From B × T × inputs and one-hot speakers, B × T × S, to e, B × T × D_e."""
        # Small steps in a row gain nothing from half precision, and its rounding would add up over the turns.
        with torch.autocast(utterances.device.type, enabled=False):
            return self.emotion(self.speaker_states(utterances.float(), speaking))[0]

    def speaker_states(self, utterances: Tensor, speaking: Tensor) -> Tensor:
        """B × T × D_p: q_s after each turn."""
        dialogues, _, speakers = speaking.shape
        overall = utterances.new_zeros(dialogues, self.global_width)
        parties = utterances.new_zeros(dialogues, speakers, self.party_width)
        history, states = History(), []
        projections = (self.utterance_to_global, self.utterance_to_party, self.attention)
        turns = zip(*(linear(utterances).unbind(1) for linear in projections), speaking.unbind(1), strict=True)
        for to_global, to_party, query, speaker in turns:
            party = (speaker[:, None] @ parties).squeeze(1)
            if history.parts:
                context = history.mix(history.scores(query).softmax(-1)).squeeze(1)
                to_party = to_party + self.context_to_party(context)
            to_global = to_global + self.party_to_global(party)
            overall = self.dropout(gru_step(to_global, self.global_to_global(overall), overall))
            history.append(overall)
            party = self.dropout(gru_step(to_party, self.party_to_party(party), party))
            parties = torch.where(speaker[..., None] > 0, party[:, None], parties)
            states.append(party)
        return torch.stack(states, dim=1)


class DialogueRnn(Model):
    Options = DialogueRnnOptions

    def __init__(self, options: DialogueRnnOptions, widths: Widths) -> None:
        super().__init__(options, widths)
        self.width = options.width
        self.ahead, self.back = (Direction(sum(widths.values()), options) for _ in range(2))
        self.dropout = nn.Dropout(options.emotion_dropout)
        self.attention = MatchingAttention(2 * options.emotion_state)
        self.dense = dense(2 * options.emotion_state, options.width, options.dropout)

    def forward(self, batch: Batch) -> Encoding:
        utterances, speaking, valid = batch.concatenated(), one_hot(batch.speakers, batch.speaker_count), batch.valid
        from_the_end = self.back(reverse_turns(utterances, valid), reverse_turns(speaking, valid))
        emotions = torch.cat([self.ahead(utterances, speaking), reverse_turns(from_the_end, valid)], dim=-1)
        return Encoding(self.dense(self.attention(self.dropout(emotions), valid)))
