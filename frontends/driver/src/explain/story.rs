//! What became of one node.

use std::collections::BTreeSet;

use subgraft::RewriteKind;
use subgraft::report::{Length, RewriteReport};

use super::Report;
use crate::Error;
use crate::shapes::{assumption, meaning};
use crate::words::{at_most, line, mention, nearest, size};

/// ONNX lets nodes share a name, and a copy has its original's.
const MOST_NAMESAKES: usize = 4;
const MOST_ITEMS: usize = 12;

/// The story of the node called `name`, or of the one whose result is: what each backend said, where it
/// runs, and its types and attributes. The node may be one that bridging replaced, or one inside
/// control flow that a backend took whole.
pub fn story(report: &Report, name: &str) -> Result<String, Error> {
    let concerns = |it: &&RewriteReport| it.name == name || it.absorbed.iter().any(|(gone, _)| gone == name);
    let rewrites = report.rewrites.iter().filter(concerns);
    let nodes = (0..report.nodes.len()).filter(|&node| report.nodes[node].name == name);
    let mut stories: Vec<_> = rewrites
        .map(|rewrite| replaced(report, rewrite))
        .chain(nodes.map(|node| placed(report, node)))
        .collect();
    if stories.is_empty() {
        let values = report.values.iter().filter(|value| value.name == name);
        stories.extend(values.filter_map(|value| match value.producer {
            Some(node) => Some(placed(report, node)),
            None => value.constant.then(|| vec![format!("`{name}` is a constant, which needs no support")]),
        }));
    }
    let owners = report.nodes.iter().enumerate();
    let owners = owners.filter(|(_, node)| node.enclosed.iter().any(|inner| inner == name));
    stories.extend(owners.map(|(position, owner)| {
        let title = format!("`{name}` is in a body of {}, which is taken whole", mention(owner));
        [vec![title], placed(report, position)].concat()
    }));
    if stories.is_empty() {
        return Err(Error::UnknownNode { name: line(name, usize::MAX), similar: similar(report, name) });
    }
    let join =
        |lines: &Vec<String>| Vec::from_iter(lines.iter().map(|text| line(text, usize::MAX))).join("\n");
    Ok(at_most(MOST_NAMESAKES, stories.iter().map(join)).join("\n\n"))
}

fn placed(report: &Report, position: usize) -> Vec<String> {
    let node = &report.nodes[position];
    let mut lines = vec![format!("{} runs {}", mention(node), place(report, position))];
    let taker = node.partition.and_then(|partition| report.partitions[partition].backend);
    for (index, backend) in report.backends.iter().enumerate() {
        let refusal = node.refusals.iter().find(|refusal| refusal.backend == index);
        let said = match refusal {
            Some(refusal) => &refusal.reason,
            None if taker == Some(index) => "takes it",
            None => "is not asked",
        };
        lines.push(format!("  {}: {said}", backend.name));
        if backend.forcing_path.iter().skip(1).step_by(2).any(|&step| step == position) {
            lines
                .push("    it is a break in the path that forces this backend's number of partitions".into());
        }
    }
    lines.extend(
        report.scopes[node.scope]
            .map(|owner| format!("  it is in a body of {}", mention(&report.nodes[owner]))),
    );
    let origins = report.rewrites.iter().filter(|rewrite| rewrite.nodes.contains(&position));
    lines.extend(
        origins.take(1).map(|origin| format!("  bridging added it for `{}` ({})", origin.name, origin.op)),
    );

    let slot = |slot: &Option<usize>| {
        let Some(value) = slot.map(|value| &report.values[value]) else { return "  omitted".into() };
        let origin = match value.producer {
            _ if value.constant => ", constant".into(),
            Some(producer) if producer != position => {
                format!(", from {} {}", mention(&report.nodes[producer]), place(report, producer))
            }
            _ => String::new(),
        };
        format!("  {}: {}, {}{origin}", value.name, value.ty, size(value.bytes))
    };
    let attributes = node.attributes.iter().map(|(name, value)| format!("  {name} = {value}"));
    for (title, items) in [
        ("Inputs", at_most(MOST_ITEMS, node.inputs.iter().map(slot))),
        ("Outputs", at_most(MOST_ITEMS, node.outputs.iter().map(slot))),
        ("Attributes", at_most(MOST_ITEMS, attributes)),
    ] {
        lines.extend((!items.is_empty()).then(|| title.into()).into_iter().chain(items));
    }
    let values = node.inputs.iter().chain(&node.outputs).flatten().map(|&value| &report.values[value]);
    let types: BTreeSet<_> = values.map(|value| &value.ty).collect();
    let is_used = |length: &&Length| types.iter().any(|ty| rests_on(ty, &length.symbol));
    let lengths: Vec<_> = report.lengths.iter().filter(is_used).take(MOST_ITEMS).collect();
    let assumed = (!lengths.is_empty()).then(|| assumption(&lengths, 0));
    let meanings = lengths.iter().filter_map(|length| meaning(length));
    lines.extend(assumed.into_iter().chain(meanings).map(|note| format!("note: {note}")));
    lines
}

/// Whether the size of a value of type `ty` rests on `symbol`.
fn rests_on(ty: &str, symbol: &str) -> bool {
    if symbol == Length::UNRANKED {
        return !ty.contains('[');
    }
    let is_in_name = |c: char| c.is_alphanumeric() || c == '_';
    let is_whole = |at| !ty[..at].ends_with(is_in_name) && !ty[at + symbol.len()..].starts_with(is_in_name);
    ty.match_indices(symbol).any(|(at, _)| is_whole(at))
}

fn replaced(report: &Report, rewrite: &RewriteReport) -> Vec<String> {
    let fate = match rewrite.kind {
        RewriteKind::Lowered => "lowered it to operators that a backend takes",
        RewriteKind::Hoisted => "hoisted it: its results are computed ahead of the partitions",
        RewriteKind::Folded => "folded it into constants",
        _ => "rewrote it",
    };
    let placed = |&node: &usize| format!("  {} runs {}", mention(&report.nodes[node]), place(report, node));
    let title = format!("`{}` ({}) is replaced: bridging {fate}", rewrite.name, rewrite.op);
    let absorbed = rewrite.absorbed.iter().map(|(name, op)| format!("  `{name}` ({op}) went with it"));
    [vec![title], at_most(MOST_ITEMS, absorbed), at_most(MOST_ITEMS, rewrite.nodes.iter().map(placed))]
        .concat()
}

fn place(report: &Report, node: usize) -> String {
    let partition = report.nodes[node].partition;
    partition.map_or("on the host".into(), |partition| format!("in {}", report.partitions[partition].name))
}

fn similar(report: &Report, name: &str) -> Vec<String> {
    let names = report.nodes.iter().map(|node| &node.name).chain(report.rewrites.iter().map(|old| &old.name));
    let names = names.chain(report.nodes.iter().flat_map(|node| &node.enclosed));
    nearest(name, names.map(String::as_str))
}
