//! Reading attributes.

use bytes::Bytes;

use super::super::Result;
use super::super::lexer::{Lexer, SQUARE};
use super::super::literal::{read_elements, read_type};
use crate::graph::text::float::Exact;
use crate::graph::{Attr, Attribute, Opsets, Tensor};

/// Reads `name = value` or `name: kind = value`.
pub(in crate::graph::text) fn attribute(lexer: &mut Lexer<'_>, opsets: &Opsets) -> Result<Attribute> {
    let name = lexer.name()?;
    let stated = if lexer.eat(":") { Some((*lexer, lexer.name()?)) } else { None };
    lexer.expect("=")?;
    if lexer.eat("@") {
        return Ok(Attribute::new(&name, Attr::Reference(lexer.name()?.into())));
    }
    let (place, kind) = match &stated {
        Some((place, kind)) => (*place, kind.as_str()),
        None => (*lexer, kind_ahead(*lexer)?),
    };
    let int = |lexer: &mut Lexer<'_>| lexer.number("a 64-bit integer");
    let float = |lexer: &mut Lexer<'_>| lexer.number("a number").map(|Exact(float)| float);
    let string = |lexer: &mut Lexer<'_>| lexer.string().map(Bytes::from);
    let body = |lexer: &mut Lexer<'_>| lexer.nested(|lexer| super::body(lexer, opsets));
    let value = match kind {
        "int" => Attr::Int(int(lexer)?),
        "float" => Attr::Float(float(lexer)?),
        "string" => Attr::String(string(lexer)?),
        "tensor" => Attr::Tensor(tensor(lexer)?),
        "type_proto" => Attr::Type(read_type(lexer)?),
        "graph" => body(lexer)?.into(),
        "ints" => Attr::Ints(lexer.list(SQUARE, int)?),
        "floats" => Attr::Floats(lexer.list(SQUARE, float)?),
        "strings" => Attr::Strings(lexer.list(SQUARE, string)?),
        "graphs" => Attr::Graphs(lexer.list(SQUARE, body)?),
        "opaque" => lexer.expect("opaque").map(|()| Attr::Opaque)?,
        _ => return Err(place.expected("a kind of attribute, such as `ints`")),
    };
    Ok(Attribute::new(&name, value))
}

/// Tells a value's kind from its spelling.
fn kind_ahead(mut lexer: Lexer<'_>) -> Result<&'static str> {
    let start = lexer;
    let is_list = lexer.eat("[");
    let pick = |one, many| Ok(if is_list { many } else { one });
    if lexer.past_name().is_some_and(|next| next.is_at("(")) {
        return pick("graph", "graphs");
    }
    if lexer.is_at("\"") {
        return pick("string", "strings");
    }
    let is_integer = |word: &str| word.chars().all(|c| c.is_ascii_digit() || "+-".contains(c));
    match lexer.peek_word() {
        word if word.parse::<Exact<f32>>().is_ok() => loop {
            if !is_integer(lexer.peek_word()) {
                return pick("float", "floats");
            }
            if !(is_list && lexer.eat(lexer.peek_word()) && lexer.eat(",")) {
                return pick("int", "ints");
            }
        },
        _ if is_list && lexer.is_at("]") => {
            Err(start.error("an empty list needs its kind: `name: ints = []`"))
        }
        _ if is_list => Err(lexer.expected("a number, a string or a graph")),
        "opaque" => Ok("opaque"),
        _ if read_type(&mut lexer).is_ok() => Ok("tensor"),
        _ => Err(start.expected("an attribute's value")),
    }
}

/// ONNX lets a tensor have a name here, which means nothing.
fn tensor(lexer: &mut Lexer<'_>) -> Result<Tensor> {
    let ty = read_type(lexer)?;
    *lexer = lexer.past_name().unwrap_or(*lexer);
    lexer.eat("=");
    read_elements(lexer, &ty)
}
