//! The text form of graphs and models, which is close to ONNX's. `docs/text-form.md` describes it.

mod float;
mod lexer;
mod literal;
mod names;
mod parse;
mod print;
#[cfg(test)]
mod tests;

use std::fmt;
use std::str::FromStr;

use super::{Attribute, Graph, Model, Opsets};
use lexer::Lexer;
pub use print::attributes_text;

/// The version of the standard domain in a text that has no header.
const DEFAULT_OPSET: i64 = 20;

/// Why a text is not a graph, and where.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("line {line}, column {column}: {message}")]
pub struct ParseError {
    /// The line, counted from 1.
    pub line: usize,
    /// The character within the line, counted from 1.
    pub column: usize,
    /// What is wrong there.
    pub message: String,
}

type Result<T> = std::result::Result<T, ParseError>;

/// Reads the text form. Bodies, fused nodes and types nest at most 32 deep.
///
/// ```
/// let graph: subgraft::graph::Graph = "g (float[4] x) => (float[4] y) { y = Add(x, x) }".parse()?;
/// assert_eq!(graph.to_string(), "g (f32[4] x) => (f32[4] y) {\n  y: f32[4] = Add(x, x)\n}");
/// # Ok::<(), subgraft::graph::ParseError>(())
/// ```
impl FromStr for Graph {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self> {
        let mut lexer = Lexer::new(text);
        let graph = parse::main_graph(&mut lexer)?;
        if lexer.is_at_end() { Ok(graph) } else { Err(lexer.expected("the end of the text")) }
    }
}

/// Reads a graph in the text form, then any number of functions.
impl FromStr for Model {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self> {
        let mut lexer = Lexer::new(text);
        let graph = parse::main_graph(&mut lexer)?;
        let mut functions = Vec::new();
        while !lexer.is_at_end() {
            functions.push(parse::function(&mut lexer, graph.opsets())?);
        }
        Ok(Self::new(graph, functions))
    }
}

/// Reads what [`attributes_text`] wrote.
pub(crate) fn parse_attributes(text: &str, opsets: &Opsets) -> Result<Vec<Attribute>> {
    Lexer::new(text).list(lexer::ANGLED, |lexer| parse::attribute(lexer, opsets))
}

/// Writes the text form. The elements of large constants are left out, unless it is written as `{:#}`.
impl fmt::Display for Graph {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        print::header(f, self.opsets(), &Opsets::standard(DEFAULT_OPSET))?;
        print::named_graph(f, self, &[], 0)
    }
}

/// Writes the graph in the text form, then the functions.
impl fmt::Display for Model {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.graph().fmt(f)?;
        self.functions().iter().try_for_each(|function| {
            f.write_str("\n\n")?;
            print::header(f, function.graph.opsets(), self.graph().opsets())?;
            print::function(f, function)
        })
    }
}
