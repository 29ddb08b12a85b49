//! The report as a page. Pictures are laid out here, and the page's script draws the one that is open.

mod layout;

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::io::{self, Write};

use serde::Serialize;
use subgraft::report::Part;

use super::sentences::Sentences;
use super::{Report, colour, json};
use layout::{BOX, Layout, Shape};

/// The most boxes in a picture. It bounds the layout's time and depth of recursion, and the browser's work.
const MOST_BOXES: usize = 64;

pub(super) fn write(report: &Report, out: &mut dyn Write) -> io::Result<()> {
    write!(out, "{}<style>\n{}</style>\n", include_str!("page.html"), include_str!("page.css"))?;
    write!(out, "<script id=\"data\" type=\"application/json\">")?;
    json::write(&Data::new(report), out)?;
    let scripts = [
        include_str!("dom.js"),
        include_str!("camera.js"),
        include_str!("canvas.js"),
        include_str!("boxes.js"),
        include_str!("rows.js"),
        include_str!("summary.js"),
        include_str!("panel.js"),
        include_str!("search.js"),
        include_str!("views.js"),
        include_str!("main.js"),
    ];
    write!(out, "</script>\n<script type=\"module\">\n{}</script>", scripts.join("\n"))
}

#[derive(Serialize)]
struct Data<'a> {
    report: &'a Report,
    sentences: Sentences<'a>,
    name: &'a str,
    colours: Vec<&'static str>,
    host_colour: &'static str,
    box_size: [i32; 2],
    /// The steps of the parts in running order.
    order: Vec<usize>,
    /// Pictures of the model's inputs, each part in running order, and the model's outputs.
    overview: Vec<Picture>,
    /// For each part in running order, pictures of its nodes.
    insides: Vec<Vec<Picture>>,
    /// For each rewrite, pictures of its new nodes.
    rewrites: Vec<Vec<Picture>>,
    layouts: Vec<Layout>,
}

/// Consecutive items of a list.
#[derive(Serialize)]
struct Picture {
    first: usize,
    layout: usize,
    /// What each of the layout's edges carries.
    bytes: Vec<u64>,
}

impl<'a> Data<'a> {
    fn new(report: &'a Report) -> Self {
        let parts = running_order(report);
        let mut painter = Painter { report, known: HashMap::new(), layouts: Vec::new() };
        Self {
            report,
            sentences: Sentences::of(report),
            name: report.file.as_deref().unwrap_or(&report.model),
            colours: (0..report.backends.len()).map(Some).map(colour).collect(),
            host_colour: colour(None),
            box_size: BOX,
            order: parts.iter().map(|part| part.step).collect(),
            overview: painter.overview(&parts),
            insides: parts.iter().map(|part| painter.nodes(&part.nodes)).collect(),
            rewrites: report.rewrites.iter().map(|rewrite| painter.nodes(&rewrite.nodes)).collect(),
            layouts: painter.layouts,
        }
    }
}

/// The parts of a body follow the host stretch that holds it.
fn running_order(report: &Report) -> Vec<&Part> {
    let holder = |part: &&Part| {
        let owner = &report.nodes[report.scopes[part.scope]?];
        Some(&report.host_stretches[owner.host_stretch?])
    };
    let mut parts = Vec::from_iter(report.partitions.iter().chain(&report.host_stretches));
    parts.sort_by_cached_key(|&part| {
        let mut steps = Vec::from_iter(std::iter::successors(Some(part), holder).map(|part| part.step));
        steps.reverse();
        steps
    });
    parts
}

/// Models repeat themselves, so each shape is laid out and stored once.
struct Painter<'a> {
    report: &'a Report,
    known: HashMap<Shape, usize>,
    layouts: Vec<Layout>,
}

impl Painter<'_> {
    /// The first item is the model's inputs, and the last its outputs.
    fn overview(&mut self, parts: &[&Part]) -> Vec<Picture> {
        let report = self.report;
        let mut holders = vec![None; report.nodes.len()];
        let mut sources = vec![None; report.values.len()];
        for &value in &report.inputs {
            sources[value] = Some(0);
        }
        let mut reads = vec![BTreeSet::new()];
        for (part, item) in parts.iter().zip(1..) {
            for &node in &part.nodes {
                holders[node] = Some(item);
            }
            // What a body does not compute itself comes from the node that holds it.
            let holder = report.scopes[part.scope].and_then(|owner| holders[owner]);
            for &value in part.inputs.iter().filter(|&&value| !report.values[value].constant) {
                sources[value] = sources[value].or(holder);
            }
            for &value in &part.outputs {
                sources[value] = Some(item);
            }
            reads.push(part.inputs.iter().copied().collect());
        }
        reads.push(report.outputs.iter().copied().collect());
        self.pictures(&reads, |value| sources[value])
    }

    fn nodes(&mut self, nodes: &[usize]) -> Vec<Picture> {
        let report = self.report;
        let places: HashMap<_, _> = nodes.iter().copied().zip(0..).collect();
        let reads = nodes.iter().map(|&node| report.nodes[node].inputs.iter().flatten().copied().collect());
        self.pictures(&Vec::from_iter(reads), |value| places.get(&report.values[value].producer?).copied())
    }

    /// Pictures of items in running order, given the values that each reads and the item that gives a value.
    fn pictures(
        &mut self,
        reads: &[BTreeSet<usize>],
        source: impl Fn(usize) -> Option<usize>,
    ) -> Vec<Picture> {
        let pages = reads.len().div_ceil(MOST_BOXES);
        let start = |page: usize| page * reads.len() / pages;
        let picture = |page| {
            let (first, end) = (start(page), start(page + 1));
            let mut edges = BTreeMap::<_, u64>::new();
            for (to, values) in (first..end).zip(&reads[first..end]) {
                for &value in values {
                    if let Some(from) = source(value).filter(|from| (first..to).contains(from)) {
                        let bytes = edges.entry((from - first, to - first)).or_default();
                        *bytes = bytes.saturating_add(self.report.values[value].bytes);
                    }
                }
            }
            let shape = Shape { boxes: end - first, edges: edges.keys().copied().collect() };
            let layout = *self.known.entry(shape).or_insert_with_key(|shape| {
                self.layouts.push(Layout::new(shape));
                self.layouts.len() - 1
            });
            Picture { first, layout, bytes: edges.into_values().collect() }
        };
        (0..pages).map(picture).collect()
    }
}
