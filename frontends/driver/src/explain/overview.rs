//! A report on one screen.

use std::cmp::Reverse;

use subgraft::report::{Advice, CauseReport, Coverage, HostGroup, Part};

use super::{Report, sentences};
use crate::shapes::assumptions;
use crate::words::{at_most, count, line, share, size};

const HEIGHT: usize = 45;
const WIDTH: usize = 110;
const MOST_BACKENDS: usize = 3;
const MOST_PARTITIONS: usize = 5;
const MOST_GROUPS: usize = 7;
const MOST_CAUSES: usize = 4;
const MOST_SINGLES: usize = 4;
const MOST_SETS: usize = 3;
/// A larger set says less than the advice on shapes.
const MOST_CAUSES_BESIDE_SHAPES: usize = 3;
const MOST_PATH_NODES: usize = 5;

/// Coverage, partitions, host nodes by reason, breaks by cause, and advice, in at most 45 lines of 110
/// characters. Only a line of flags to copy may be longer.
pub fn overview(report: &Report) -> String {
    let mut rows = MOST_GROUPS;
    loop {
        let lines = lines(report, rows);
        if lines.len() <= HEIGHT || rows == 1 {
            let width = |text: &str| if text.starts_with("    --") { usize::MAX } else { WIDTH };
            return Vec::from_iter(lines.iter().map(|text| line(text, width(text)))).join("\n");
        }
        rows -= 1;
    }
}

/// The text, with at most so many `rows` in a list.
fn lines(report: &Report, rows: usize) -> Vec<String> {
    let shapes = sentences::shapes(report);
    let mut sections = vec![
        coverage(report, rows.min(MOST_BACKENDS)),
        partitions(report, rows.min(MOST_PARTITIONS)),
        host(report, rows),
        breaks(report, rows.min(MOST_CAUSES)),
        titled("Advice", advice(report, rows, !shapes.is_empty())),
        titled("Shapes", shapes),
        assumptions(&report.lengths).iter().map(|note| format!("note: {note}")).collect(),
    ];
    sections.retain(|lines| !lines.is_empty());
    sections.join(&String::new())
}

fn titled(title: &str, lines: Vec<String>) -> Vec<String> {
    let title = (!lines.is_empty()).then(|| title.into());
    title.into_iter().chain(lines.iter().map(|text| format!("  {text}"))).collect()
}

fn coverage(report: &Report, most: usize) -> Vec<String> {
    let mut taken = Coverage::default();
    for backend in &report.backends {
        taken.nodes += backend.taken.nodes;
        taken.arithmetic = taken.arithmetic.saturating_add(backend.taken.arithmetic);
    }
    let amount = |Coverage { nodes, arithmetic, .. }, partitions: usize| {
        format!(
            "{nodes} of {} ({}) and {} of the arithmetic, in {}",
            count(report.total.nodes, "node"),
            share(nodes as u64, report.total.nodes as u64),
            share(arithmetic, report.total.arithmetic),
            count(partitions, "partition"),
        )
    };
    let mut lines = Vec::new();
    if report.backends.len() != 1 {
        let unlisted = report.backends.len().saturating_sub(most);
        let unlisted =
            if unlisted > 0 { format!("; {} not shown", count(unlisted, "backend")) } else { "".into() };
        lines.push(format!("Offloaded {}{unlisted}", amount(taken, report.partitions.len())));
    }
    for (position, backend) in report.backends.iter().enumerate().take(most) {
        lines.push(format!("{} takes {}", backend.name, amount(backend.taken, backend.partitions)));
        lines.extend(proof(report, position));
        lines.extend(backend.caveat.iter().map(|caveat| format!("  note: {caveat}")));
    }
    lines.extend(at_most(most, report.saved_cut_notes.iter().map(|note| format!("note: {note}"))));
    lines
}

fn proof(report: &Report, position: usize) -> Vec<String> {
    let backend = &report.backends[position];
    if backend.partitions < 2 {
        return Vec::new();
    }
    let verdict = if backend.lower_bound == backend.partitions {
        "  provably minimal".to_owned()
    } else {
        format!("  not proven minimal, but at least {}", backend.lower_bound)
    };
    let path = &backend.forcing_path;
    let in_bodies = match backend.lower_bound.saturating_sub(path.len().div_ceil(2)) {
        0 => String::new(),
        bound => format!("; bodies need {bound}"),
    };
    let verdict = format!("{verdict} {}{in_bodies}", sentences::premises_of_proof(report, position));
    if path.len() < 3 {
        return vec![verdict];
    }
    let step = |(position, &node): (usize, &usize)| {
        let name = tail(&report.nodes[node].name, 17);
        if position % 2 == 0 { name } else { format!("[{name}]") }
    };
    let steps = path.iter().enumerate().take(MOST_PATH_NODES).map(step);
    let steps = Vec::from_iter(steps.chain((path.len() > MOST_PATH_NODES).then(|| "…".into())));
    vec![
        verdict,
        format!("  one path leaves it {}, at the nodes in brackets:", count(path.len() / 2, "time")),
        format!("  {}", steps.join(" → ")),
    ]
}

/// The end of a name says the most, since exporters put the enclosing modules first.
fn tail(name: &str, width: usize) -> String {
    match name.chars().count().saturating_sub(width) {
        0 => name.into(),
        extra => ['…'].into_iter().chain(name.chars().skip(extra + 1)).collect(),
    }
}

fn partitions(report: &Report, most: usize) -> Vec<String> {
    let mut shown = Vec::from_iter(&report.partitions);
    shown.sort_by_key(|part| Reverse((part.arithmetic, part.nodes.len())));
    shown.truncate(most);
    shown.sort_by_key(|part| part.step);
    let title = match report.partitions.len() {
        0 => return Vec::new(),
        all if all > shown.len() => format!("Partitions (heaviest {} of {all})", shown.len()),
        _ => "Partitions".into(),
    };
    let width = shown.iter().map(|part| part.name.chars().count() + 2).fold(title.len(), usize::max).min(40);
    let row = |name: &str, cells: [String; 6]| {
        format!("{:width$}{}", line(name, width), cells.map(|cell| format!("{cell:>11}")).concat())
    };
    let cells = |part: &Part| {
        let [nodes, inputs, outputs] =
            [&part.nodes, &part.inputs, &part.outputs].map(|list| list.len().to_string());
        let arithmetic = share(part.arithmetic, report.total.arithmetic);
        [nodes, inputs, outputs, size(part.boundary_bytes), size(part.weight_bytes), arithmetic]
    };
    let header =
        row(&title, ["nodes", "inputs", "outputs", "boundary", "weights", "arithmetic"].map(String::from));
    [header]
        .into_iter()
        .chain(shown.iter().map(|part| row(&format!("  {}", part.name), cells(part))))
        .collect()
}

fn host(report: &Report, most: usize) -> Vec<String> {
    let Some(largest) = report.host_groups.first() else { return Vec::new() };
    let digits = largest.nodes.len().to_string().len();
    let ops = report.host_groups.iter().take(most).map(|group| group.op.chars().count());
    let width = ops.max().unwrap_or(0).min(30);
    let row = |group: &HostGroup| {
        let (nodes, example) = (group.nodes.len(), tail(&report.nodes[group.nodes[0]].name, 60));
        let row = format!("  {nodes:>digits$} {:width$}  {}", group.op, reasons(report, group));
        let full = format!("{row} ({example}{})", if nodes > 1 { ", …" } else { "" });
        if full.chars().count() <= WIDTH { full } else { row }
    };
    let nodes: usize = report.host_groups.iter().map(|group| group.nodes.len()).sum();
    let title =
        format!("On the host: {} in {}", count(nodes, "node"), count(report.host_groups.len(), "group"));
    [vec![title], at_most(most, report.host_groups.iter().map(row))].concat()
}

/// Backends are named only where they disagree.
fn reasons(report: &Report, group: &HostGroup) -> String {
    match &group.refusals[..] {
        [first, rest @ ..] if rest.iter().all(|other| other.reason == first.reason) => first.reason.clone(),
        all => Vec::from_iter(
            all.iter().map(|no| format!("{}: {}", report.backends[no.backend].name, no.reason)),
        )
        .join("; "),
    }
}

fn breaks(report: &Report, most: usize) -> Vec<String> {
    let causes: Vec<_> = report.causes.iter().filter(|cause| cause.breaks > 0).collect();
    let Some(greatest) = causes.first() else { return Vec::new() };
    let digits = greatest.breaks.to_string().len();
    let row =
        |cause: &&CauseReport| format!("  {:>digits$} {}", cause.breaks, sentences::cause(report, cause));
    [vec!["Breaks by cause (one may have several)".into()], at_most(most, causes.iter().map(row))].concat()
}

fn advice(report: &Report, most: usize, is_beside_shapes: bool) -> Vec<String> {
    let now = report.partitions.len();
    let row = |advice: &Advice| {
        format!("{now} partitions become {} {}", advice.partitions, sentences::condition(report, advice))
    };
    let all = sentences::advice(report);
    let useful = all.iter().filter(|it| !is_beside_shapes || it.causes.len() <= MOST_CAUSES_BESIDE_SHAPES);
    let (singles, mut sets): (Vec<_>, Vec<_>) = useful.partition(|advice| advice.causes.len() <= 1);
    // The largest set shows how far support alone can go, so it keeps its place.
    let most_sets = most.min(MOST_SETS);
    if sets.len() > most_sets {
        sets.drain(most_sets - 1..sets.len() - 1);
    }
    let mut lines: Vec<_> = singles.into_iter().take(most.min(MOST_SINGLES)).chain(sets).map(row).collect();
    if !lines.is_empty() && lines.len() < all.len() {
        lines.push(format!("and {} more in --html and --json", all.len() - lines.len()));
    }
    if let Some(bridged) = report.bridged_partitions.filter(|&bridged| bridged < now) {
        lines.push(format!("{now} partitions become {bridged} with --bridge"));
    }
    if let Some(before) = report.unbridged_partitions.filter(|&before| before > now) {
        lines.push(format!("keep --bridge: without it there are {before} partitions"));
    }
    lines
}
