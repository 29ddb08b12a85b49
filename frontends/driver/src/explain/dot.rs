//! The report as a Graphviz graph. Identifiers are positions, so the model's names appear in labels alone.

use std::collections::{BTreeSet, HashSet};
use std::io::{self, Write};

use super::{Report, colour};
use crate::shapes::assumptions;
use crate::words::{line, size};

const LABEL_WIDTH: usize = 110;

pub(super) fn write(report: &Report, out: &mut dyn Write) -> io::Result<()> {
    writeln!(out, "digraph {{")?;
    let notes = assumptions(&report.lengths);
    let title = label([&*report.model].into_iter().chain(notes.iter().map(String::as_str)));
    writeln!(out, "  graph [label={title}, labelloc=t, fontname=Helvetica];")?;
    writeln!(out, "  node [shape=box, style=\"rounded,filled\", fillcolor=white, fontname=Helvetica];")?;
    writeln!(out, "  edge [color=\"#64748b\", fontname=Helvetica, fontsize=10];")?;
    for (position, part) in report.partitions.iter().enumerate() {
        let colour = colour(part.backend);
        writeln!(out, "  subgraph cluster_{position} {{")?;
        writeln!(out, "    label={}; color=\"{colour}\"; bgcolor=\"{colour}18\";", label([&*part.name]))?;
        for &position in &part.nodes {
            let node = &report.nodes[position];
            writeln!(out, "    n{position} [label={}];", label([&*node.op, &node.name]))?;
        }
        writeln!(out, "  }}")?;
    }
    for (position, node) in report.nodes.iter().enumerate().filter(|(_, node)| node.partition.is_none()) {
        let reasons = node.refusals.iter().map(|refusal| &*refusal.reason);
        let label = label([&*node.op, &node.name].into_iter().chain(reasons));
        writeln!(out, "  n{position} [label={label}, fillcolor=\"{}40\"];", colour(None))?;
    }
    for (prefix, ports) in [('i', &report.inputs), ('o', &report.outputs)] {
        for &position in ports {
            let value = &report.values[position];
            writeln!(
                out,
                "  {prefix}{position} [label={}, shape=ellipse];",
                label([&*value.name, &value.ty])
            )?;
        }
    }
    edges(report, out)?;
    write!(out, "}}")
}

/// Those that enter or leave a partition carry their size.
fn edges(report: &Report, out: &mut dyn Write) -> io::Result<()> {
    let inputs: HashSet<_> = report.inputs.iter().collect();
    let mut edge = |position: usize, reader: &str, partition| {
        let value = &report.values[position];
        let (source, from) = match value.producer {
            Some(node) => (format!("n{node}"), report.nodes[node].partition),
            None if inputs.contains(&position) => (format!("i{position}"), None),
            None => return Ok(()),
        };
        let size =
            if from == partition { String::new() } else { format!(" [label=\" {}\"]", size(value.bytes)) };
        writeln!(out, "  {source} -> {reader}{size};")
    };
    for (position, node) in report.nodes.iter().enumerate() {
        for &value in BTreeSet::from_iter(node.inputs.iter().flatten()) {
            edge(value, &format!("n{position}"), node.partition)?;
        }
    }
    report.outputs.iter().try_for_each(|&value| edge(value, &format!("o{value}"), None))
}

/// Graphviz reads both backslash escapes and HTML entities in a quoted label.
fn label<'a>(lines: impl IntoIterator<Item = &'a str>) -> String {
    let escape =
        |text| line(text, LABEL_WIDTH).replace('\\', r"\\").replace('"', "\\\"").replace('&', "&amp;");
    format!("\"{}\"", Vec::from_iter(lines.into_iter().map(escape)).join(r"\n"))
}
