//! Normalisation, recurrence, attention, losses and text.

use super::elementwise::first;
use super::layout::{last, without};
use crate::graph::Dim::{Fixed, Unknown};
use crate::infer::formula::{Dims, Elem, F32, Formula, I64, SAME, shaped};
use crate::infer::site::Site;

const STATISTICS: Elem = Elem::Attr("stash_type");

pub(super) fn formula(name: &str) -> Option<Formula> {
    Some(match name {
        "BatchNormalization" => {
            shaped(Elem::Each(&[SAME, Elem::Of(3)]), |s| s.like(if s.output == 0 { 0 } else { 3 }))
        }
        "GroupNormalization" | "InstanceNormalization" | "MeanVarianceNormalization" => shaped(SAME, first),
        "LRN" | "LpNormalization" | "RotaryEmbedding" => shaped(SAME, first),
        "LayerNormalization" => shaped(Elem::Each(&[SAME, STATISTICS]), layer_norm),
        "RMSNormalization" => shaped(Elem::Of(1), first),
        // ONNX Runtime keeps this operator in the standard domain.
        "SimplifiedLayerNormalization" => shaped(Elem::Each(&[Elem::Of(1), STATISTICS]), layer_norm),
        "GRU" | "LSTM" | "RNN" => shaped(SAME, recurrent),
        "Attention" => shaped(Elem::Each(&[SAME, SAME, Elem::Of(2), SAME]), attention),
        "NegativeLogLikelihoodLoss" | "SoftmaxCrossEntropyLoss" => shaped(SAME, loss),
        "StringNormalizer" => shaped(SAME, |s| last(s, Unknown)),
        "StringSplit" => shaped(Elem::Each(&[SAME, I64]), |s| {
            Some(s.dims(0)?.iter().cloned().chain((s.output == 0).then_some(Unknown)).collect())
        }),
        "TfIdfVectorizer" => shaped(F32, |s| last(s, &Fixed(*s.ints("ngram_indexes")?.iter().max()?) + 1)),
        "LinearAttention" => {
            shaped(Elem::By(|s| Some(s.elem(if s.output == 0 { 0 } else { 3 }))), linear_attention)
        }
        "CausalConvWithState" => shaped(SAME, |s| {
            if s.output == 0 { first(s) } else { last(s, &(&s.dim(1, 2) - 1) * s.int("dilation")?) }
        }),
        _ => return None,
    })
}

fn layer_norm(site: Site<'_>) -> Option<Dims> {
    if site.output == 0 {
        return first(site);
    }
    let dims = site.dims(0)?;
    let (kept, normalized) = dims.split_at(site.axis(dims.len())?);
    Some(kept.iter().cloned().chain(normalized.iter().map(|_| Fixed(1))).collect())
}

pub(super) fn recurrent(site: Site<'_>) -> Option<Dims> {
    let directions = Fixed(if site.text("direction")? == "bidirectional" { 2 } else { 1 });
    let hidden = site.int("hidden_size").map_or_else(|| site.dim(2, 2), Fixed);
    let (outer, inner) = (site.dim(0, 0), site.dim(0, 1));
    Some(match (site.output, site.flag("layout")?) {
        (0, false) => [outer, directions, inner, hidden].into(),
        (0, true) => [outer, inner, directions, hidden].into(),
        (_, false) => [directions, inner, hidden].into(),
        (_, true) => [outer, directions, hidden].into(),
    })
}

fn attention(site: Site<'_>) -> Option<Dims> {
    let is_packed = site.dims(0)?.len() == 3;
    // Each operand as batch, heads, sequence and head size.
    let unpack = |slot, heads| {
        if !is_packed {
            return Some([0, 1, 2, 3].map(|axis| site.dim(slot, axis)));
        }
        let heads = Fixed(site.int(heads)?);
        let size = site.dim(slot, 2).floor_div(&heads);
        Some([site.dim(slot, 0), heads, site.dim(slot, 1), size])
    };
    let [batch, heads, queries, _] = unpack(0, "q_num_heads")?;
    let [_, shared_heads, keys, size] = unpack(if site.output == 1 { 1 } else { 2 }, "kv_num_heads")?;
    let total = if site.has(4) { &site.dim(4, 2) + &keys } else { keys };
    Some(match site.output {
        0 if is_packed => [batch, queries, &heads * &size].into(),
        0 => [batch, heads, queries, size].into(),
        1 | 2 => [batch, shared_heads, total, size].into(),
        _ => [batch, heads, queries, total].into(),
    })
}

fn linear_attention(site: Site<'_>) -> Option<Dims> {
    let (key_heads, own) = (site.int("kv_num_heads")?, site.int("v_num_heads")?);
    let (heads, outputs) = if own > 0 { (own, own) } else { (key_heads, site.int("q_num_heads")?) };
    let (key, value) = (site.dim(1, 2).floor_div(&Fixed(key_heads)), site.dim(2, 2).floor_div(&Fixed(heads)));
    match site.output {
        0 => last(site, &value * outputs),
        1 => Some([site.dim(0, 0), Fixed(heads), key, value].into()),
        _ => Some([site.dim(0, 0), site.dim(0, 1), Fixed(heads), key, value].into()),
    }
}

fn loss(site: Site<'_>) -> Option<Dims> {
    match (site.output, site.text("reduction")?) {
        (0, "none") => site.like(1).or_else(|| Some(without(site.dims(0)?, &[1]))),
        (0, _) => Some([].into()),
        _ => first(site),
    }
}
