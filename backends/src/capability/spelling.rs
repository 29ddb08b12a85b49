//! "Did you mean", for operator names and keys.

use std::collections::BTreeSet;
use std::fmt;

use hashbrown::HashSet;
use subgraft::graph::{Model, Op, schema};

use super::Place;

/// The domains of which every operator is known.
const LISTED_DOMAINS: [&str; 2] = ["", "ai.onnx.ml"];

/// Enough to mend a list in one go, and few enough to read.
const MOST_REPORTED: usize = 10;

/// Names that are not operators, each with what was probably meant.
#[derive(Debug, thiserror::Error)]
#[error("{}", .0.iter().map(Mistake::to_string).collect::<Vec<_>>().join("\n"))]
pub struct SpellingError(Vec<Mistake>);

#[derive(Debug)]
struct Mistake {
    place: Option<Place>,
    written: Op,
    meant: Option<Op>,
}

pub(super) fn check(ops: &[(Op, Option<Place>)], model: &Model) -> Result<(), SpellingError> {
    let listed = schema::operators().filter(|op| LISTED_DOMAINS.contains(&op.domain())).cloned();
    let mut known: BTreeSet<Op> = listed.filter(|_| model.is_onnx()).collect();
    if ops.iter().all(|(op, _)| known.contains(op)) {
        return Ok(());
    }
    known.extend(used_by(model).into_iter().cloned());
    let unknown = ops.iter().filter(|(op, _)| !known.contains(op));
    let mistakes = unknown.filter_map(|(op, place)| mistake(op, place, &known, model.is_onnx()));
    // MXNet has names that differ only in case, so a list may well hold both.
    let is_listed = |meant: &Op| !model.is_onnx() && ops.iter().any(|(op, _)| op == meant);
    let mistakes: Vec<_> =
        mistakes.filter(|it| !it.meant.as_ref().is_some_and(is_listed)).take(MOST_REPORTED).collect();
    if mistakes.is_empty() { Ok(()) } else { Err(SpellingError(mistakes)) }
}

fn used_by(model: &Model) -> HashSet<&Op> {
    let mut used = HashSet::new();
    let mut graphs: Vec<_> = model.functions().iter().map(|f| &f.graph).chain([model.graph()]).collect();
    while let Some(graph) = graphs.pop() {
        for node in graph.all_nodes() {
            used.insert(node.op());
            graphs.extend(node.bodies().map(|body| body.graph));
        }
    }
    used
}

fn mistake(op: &Op, place: &Option<Place>, known: &BTreeSet<Op>, is_onnx: bool) -> Option<Mistake> {
    let meant = if (is_onnx && LISTED_DOMAINS.contains(&op.domain())) || !is_well_formed(op) {
        nearest(op, known)
    } else {
        // Anything may exist in MXNet or in a vendor's domain, so only a slip of case is certain.
        let same = str::eq_ignore_ascii_case;
        Some(known.iter().find(|it| same(it.domain(), op.domain()) && same(it.name(), op.name()))?)
    };
    Some(Mistake { place: place.clone(), written: op.clone(), meant: meant.cloned() })
}

fn is_well_formed(op: &Op) -> bool {
    let is_separator = |c: char| c.is_whitespace() || ",;:".contains(c);
    !op.name().is_empty() && !op.name().contains(is_separator) && !op.domain().contains(is_separator)
}

/// The closest operator, with or without its domain.
fn nearest<'k>(op: &Op, known: &'k BTreeSet<Op>) -> Option<&'k Op> {
    closest(&op.to_string(), known.iter().flat_map(|it| [(it.to_string(), it), (it.name().into(), it)]))
}

/// The word that was probably meant.
pub(super) fn suggestion<'k>(written: &str, known: &[&'k str]) -> Option<&'k str> {
    closest(written, known.iter().map(|&word| (word.into(), word)))
}

/// The candidate whose spelling is closest, whatever the case and punctuation.
fn closest<T: Ord>(written: &str, candidates: impl Iterator<Item = (String, T)>) -> Option<T> {
    let letters = |text: &str| text.to_lowercase().replace(|c: char| !c.is_alphanumeric(), "");
    let written = letters(written);
    let distance = |candidate: &str| {
        let candidate = letters(candidate);
        // Longer than any name: a paste gone wrong, on which quadratic work is wasted.
        if written.len() > 2 * candidate.len() {
            return None;
        }
        let edits = strsim::osa_distance(&written, &candidate);
        let abbreviates = written.len() >= 5 && candidate.starts_with(&written);
        (edits <= written.len() / 3 || abbreviates).then_some((!abbreviates && edits > 1, edits))
    };
    candidates.filter_map(|(spelling, it)| Some((distance(&spelling)?, it))).min().map(|(_, it)| it)
}

impl fmt::Display for Mistake {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.place.iter().try_for_each(|place| write!(f, "{place}: "))?;
        write!(f, "unknown operator `{}`; ", self.written.to_string().escape_debug())?;
        match &self.meant {
            Some(meant) => write!(f, "did you mean `{}`?", meant.to_string().escape_debug()),
            None if is_well_formed(&self.written) => {
                f.write_str("one from outside ONNX is written with its domain, as in `com.microsoft:Gelu`")
            }
            None => f.write_str("separate operators with commas, and write each as NAME or DOMAIN:NAME"),
        }
    }
}
