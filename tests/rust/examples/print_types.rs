//! Prints what inference knows of each value in each ONNX file given, as one line of JSON a file.
//!
//! A length is a number, a symbol's name, `[operation, operands...]`, or null if it is unknown.

use serde_json::{Map, Value, json};
use subgraft::graph::{Dim, Expr, Type};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    for path in std::env::args_os().skip(1) {
        let mut model = subgraft::format::onnx::read(path)?;
        subgraft::infer::infer(&mut model);
        let values = model.graph().all_values().filter(|value| value.stored().is_none()).map(|value| {
            let mut facts = describe(value.ty());
            facts["elements"] = value.elements().map(lengths).into();
            (value.name().to_owned(), facts)
        });
        println!("{}", Value::Object(Map::from_iter(values)));
    }
    Ok(())
}

fn describe(ty: &Type) -> Value {
    match ty {
        Type::Tensor(elem, _) => json!({"elem": elem.code(), "dims": ty.dims().map(lengths)}),
        Type::Sequence(item) => json!({"sequence": describe(item)}),
        Type::Optional(item) => json!({"optional": describe(item)}),
        Type::Unknown | Type::Opaque => json!({}),
    }
}

fn lengths(dims: &[Dim]) -> Vec<Value> {
    let length = |dim: &Dim| match dim.expr() {
        None => dim.fixed().into(),
        Some(Expr::Apply(operation, operands)) => {
            [vec![format!("{operation:?}").into()], lengths(operands)].concat().into()
        }
        Some(_) => dim.to_string().into(),
    };
    dims.iter().map(length).collect()
}
