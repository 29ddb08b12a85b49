//! Why a model was cut where it was: a [`Report`], and its forms for people and for tools.
//!
//! ```
//! use subgraft_driver::explain::{self, Format};
//! use subgraft_driver::{BackendChoice, Request};
//!
//! let model = "g (f32[4] x) => (y) { a = Relu(x) [join] b = Add(a, x) y = Relu(b) }".parse()?;
//! let backends = vec![BackendChoice::Ops(vec!["Relu".into()])];
//! let (_, report) = Request { backends, ..Request::default() }.prepare(model)?.explain()?;
//! assert!(explain::overview(&report).contains("2 partitions become 1 if ops supports Add"));
//! assert!(explain::story(&report, "join")?.contains("the operator is not supported"));
//! assert!(Format::Dot.render(&report).starts_with("digraph"));
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod dot;
mod html;
mod json;
mod overview;
mod sentences;
mod story;

use std::io::{self, Write};
use std::path::Path;

use subgraft::Partitioned;
use subgraft::format::{Access, write_atomically};
pub use subgraft::report::Report;

pub use overview::overview;
pub use story::story;

use crate::{Error, Job};

/// The colours of the backends, by turns.
const PALETTE: [&str; 6] = ["#2563eb", "#0d9488", "#a21caf", "#4d7c0f", "#be123c", "#475569"];
const HOST_COLOUR: &str = "#d97706";

impl Job {
    /// Partitions the model, and reports why it was cut where it was and what would help.
    pub fn explain(self) -> Result<(Partitioned, Report), Error> {
        Ok(subgraft::report::explain(self.model, &self.backends, &self.settings)?)
    }
}

/// A form that holds the whole of a report.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Format {
    /// The report's own fields, on one line.
    Json,
    /// A Graphviz graph, with a cluster for each partition.
    Dot,
    /// An interactive page that needs no other file.
    Html,
}

impl Format {
    /// The report in this form.
    pub fn render(self, report: &Report) -> String {
        let mut bytes = Vec::new();
        self.emit(report, &mut bytes).expect("memory takes every write");
        String::from_utf8(bytes).expect("every form is text")
    }

    /// Writes the report beside `path`, and renames it.
    pub fn write(self, report: &Report, path: &Path) -> Result<(), Error> {
        write_atomically(path, Access::ANYONE, |out| self.emit(report, out).and_then(|()| writeln!(out)))
            .map_err(|cause| Error::WriteReport(path.into(), cause))
    }

    fn emit(self, report: &Report, out: &mut dyn Write) -> io::Result<()> {
        match self {
            Self::Json => json::write(report, out),
            Self::Dot => dot::write(report, out),
            Self::Html => html::write(report, out),
        }
    }
}

fn colour(backend: Option<usize>) -> &'static str {
    backend.map_or(HOST_COLOUR, |backend| PALETTE[backend % PALETTE.len()])
}
