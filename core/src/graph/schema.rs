//! The operators of ONNX, their attributes, and the values of absent ones.
//!
//! `tests/backends/test_attribute_table.py` writes `operators.txt` from the schemas of ONNX and ONNX Runtime. A
//! line lists operators that have the same attributes, and then has a word for each [`Definition`]:
//! `NAME[:text][@OPSET][=DEFAULT]`, with the default in the text form. A line that ends in `...` is of operators
//! outside the standard, and may leave attributes out.

use std::sync::{LazyLock, OnceLock};

use hashbrown::HashMap;

use super::{Attr, Op, Opsets, parse_attributes};

/// An attribute of an operator, from one opset on until the next definition of that name.
#[derive(Debug)]
pub struct Definition {
    /// The attribute's name.
    pub name: &'static str,
    /// Whether it holds text, or a list of texts.
    pub is_text: bool,
    since: i64,
    default: Option<Attr>,
}

/// The words after an operator. A model uses few operators, so they are parsed on first use.
struct Line {
    words: &'static str,
    definitions: OnceLock<Vec<Definition>>,
}

static LINES: LazyLock<HashMap<Op, Line>> = LazyLock::new(|| {
    let entries = |line: &'static str| {
        let (ops, words) = line.split_once(' ').unwrap_or((line, ""));
        ops.split(',').map(move |op| (Op::from(op), Line { words, definitions: OnceLock::new() }))
    };
    include_str!("operators.txt").lines().flat_map(entries).collect()
});

/// Every operator that ONNX or ONNX Runtime defines in the standard domain or in `ai.onnx.ml`, and a few
/// of other domains, in no order.
pub fn operators() -> impl Iterator<Item = &'static Op> {
    LINES.keys()
}

/// All attributes that a standard operator has ever had, by name and then by opset. Any other has none.
pub fn definitions(op: &Op) -> &'static [Definition] {
    LINES.get(op).filter(|line| !line.words.ends_with("...")).map_or(&[], Line::definitions)
}

/// The value that the attribute `name` has where a node of `op` omits it.
pub(crate) fn default(op: &Op, opset: i64, name: &str) -> Option<&'static Attr> {
    default_among(known(op), opset, name)
}

/// The attributes that the table has for `op`. Outside the standard, those may be only some.
pub(super) fn known(op: &Op) -> &'static [Definition] {
    LINES.get(op).map_or(&[], Line::definitions)
}

#[inline]
pub(super) fn default_among(known: &'static [Definition], opset: i64, name: &str) -> Option<&'static Attr> {
    known.iter().rfind(|it| it.name == name && it.since <= opset)?.default.as_ref()
}

impl Line {
    fn definitions(&self) -> &[Definition] {
        let words = self.words.split_whitespace().filter(|&word| word != "...");
        self.definitions.get_or_init(|| words.map(Definition::parse).collect())
    }
}

impl Definition {
    fn parse(word: &'static str) -> Self {
        let (word, default) = word.split_once('=').unwrap_or((word, ""));
        let (word, since) = word.split_once('@').unwrap_or((word, "1"));
        Self {
            name: word.trim_end_matches(":text"),
            is_text: word.ends_with(":text"),
            since: since.parse().expect("an opset is a number"),
            default: (!default.is_empty()).then(|| parse_default(default)),
        }
    }
}

fn parse_default(text: &str) -> Attr {
    let attributes = parse_attributes(&format!("<default = {text}>"), &Opsets::default());
    attributes.expect("a default is in the text form").remove(0).value
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::graph::Model;

    #[test]
    fn every_line_parses_with_defaults_of_the_stated_kind() {
        for (op, line) in &*LINES {
            for Definition { name, is_text, default, .. } in line.definitions() {
                let holds_text = |attr: &Attr| matches!(attr, Attr::String(_) | Attr::Strings(_));
                assert!(default.as_ref().is_none_or(|attr| holds_text(attr) == *is_text), "{op} {name}");
            }
        }
    }

    #[test]
    fn a_node_has_its_own_value_or_that_of_its_opset() {
        let cases = [
            (12, "Softmax", "axis", "Some(Int(1))"),
            (13, "Softmax", "axis", "Some(Int(-1))"),
            (13, "Softmax<axis = 0>", "axis", "Some(Int(0))"),
            (13, "Softmax", "axes", "None"),
            (13, "LeakyRelu", "alpha", "Some(Float(0.01))"),
            (10, "Clip", "max", "Some(Float(3.4028235e38))"),
            (11, "Clip", "max", "None"),
            (10, "Resize", "nearest_mode", "None"),
            (13, "Pad", "mode", "Some(String(b\"constant\"))"),
            (13, "MeanVarianceNormalization", "axes", "Some(Ints([0, 2, 3]))"),
            (13, "SimplifiedLayerNormalization", "epsilon", "Some(Float(1e-5))"),
            (13, "Homegrown", "axis", "None"),
        ];
        for (opset, op, name, expected) in cases {
            let text = format!("<opset_import: [\"\": {opset}]> g (x) => (y) {{ y = {op}(x) }}");
            let model: Model = text.parse().unwrap();
            let node = model.graph().nodes().next().unwrap();
            assert_eq!(format!("{:?}", node.attr_or_default(name)), expected, "{text}");
        }
    }
}
