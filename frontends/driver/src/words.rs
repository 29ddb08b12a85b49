//! Numbers, names and types, for people to read.

use bytesize::ByteSize;
use subgraft::graph::{ElemType, Type};
use subgraft::report::NodeReport;
use subgraft::runtime::{ArrayView, Strings};

/// A number with its noun, such as `1 node` or `2 nodes`.
pub fn count(n: impl ToString, noun: &str) -> String {
    let n = n.to_string();
    format!("{n} {noun}{}", if n == "1" { "" } else { "s" })
}

pub(crate) fn size(bytes: u64) -> String {
    ByteSize(bytes).display().si().to_string()
}

/// Rounds down, so that only the whole is 100%.
pub(crate) fn share(part: u64, whole: u64) -> String {
    let permille = u128::from(part) * 1000 / u128::from(whole.max(1));
    format!("{}.{}%", permille / 10, permille % 10)
}

pub(crate) fn mention(node: &NodeReport) -> String {
    format!("`{}` ({})", node.name, node.op)
}

/// Whether a character would move the cursor, drive a terminal or reorder the text around it.
pub(crate) fn is_active(c: char) -> bool {
    c.is_control() || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// `text` as one line of at most `width` characters, none of them active.
pub(crate) fn line(text: &str, width: usize) -> String {
    let mut line = String::new();
    for c in text.chars() {
        if is_active(c) { line.extend(c.escape_default()) } else { line.push(c) }
    }
    if line.chars().count() > width { line.chars().take(width - 1).chain(['…']).collect() } else { line }
}

/// The first `most` of `lines`, and then how many are left out.
pub(crate) fn at_most(most: usize, lines: impl ExactSizeIterator<Item = String>) -> Vec<String> {
    let rest = (lines.len() > most).then(|| format!("  and {} more", lines.len() - most));
    lines.take(most).chain(rest).collect()
}

/// `text` as one word of a shell's command line.
pub(crate) fn shell_word(text: &str) -> String {
    let is_plain = text.chars().all(|c| c.is_alphanumeric() || "/_-.,:=+".contains(c));
    if is_plain { text.into() } else { format!("'{}'", text.replace('\'', r"'\''")) }
}

pub(crate) fn and_more(others: usize) -> String {
    if others == 0 { String::new() } else { format!(" and {others} more") }
}

/// The `names` that are the fewest edits from `name`, among those that are near it or contain it.
pub(crate) fn nearest<'a>(name: &str, names: impl Iterator<Item = &'a str>) -> Vec<String> {
    const MOST_SUGGESTIONS: usize = 3;
    const MOST_EDITS: usize = 3;
    let wanted = name.trim().to_lowercase();
    let most_edits = wanted.len().div_ceil(3).min(MOST_EDITS);
    let edits = |known: &str| {
        let known = known.to_lowercase();
        let gap = known.len().abs_diff(wanted.len());
        if known.contains(&wanted) {
            return Some(gap);
        }
        (gap <= most_edits)
            .then(|| strsim::osa_distance(&known, &wanted))
            .filter(|&edits| edits <= most_edits)
    };
    let mut near: Vec<_> = names.filter_map(|known| Some((edits(known)?, known))).collect();
    near.sort_unstable();
    near.dedup();
    near.iter().take(MOST_SUGGESTIONS).map(|(_, known)| line(known, usize::MAX)).collect()
}

/// The type of an array, for people to read.
pub fn describe(array: ArrayView<'_>) -> String {
    match array.opaque().map(|opaque| opaque.downcast_ref::<Strings>()) {
        None => array.ty().to_string(),
        Some(Some(strings)) => Type::tensor(ElemType::String, strings.dims.iter().copied()).to_string(),
        Some(None) => "a sequence, map or optional".into(),
    }
}
