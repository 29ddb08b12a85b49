//! The twin of `tests/plugins/device.c`, for operands of one shape. It prints the same events.
//!
//! With the option `ask`, `compile` also prints what `compiler.c` does, and writes the model to that path.

use std::sync::Arc;

use subgraft::runtime::{Array, Input, Kernel, Output};
use subgraft::{
    Backend, Compatibility, FusedNode, Grouping, HookError, NodeView, Options, Pattern, Reason, Subgraph,
    SubgraphProperty,
};

const OPS: [&str; 4] = ["Add", "Mul", "Neg", "Relu"];

pub(crate) struct Device;

/// A tensor on the device.
struct Buffer(Array);

/// The weight, if there is one, is the last operand.
struct Step {
    op: u8,
    weight: Vec<f32>,
}

fn log(event: &str) {
    eprintln!("device: {event}");
}

fn op_of(node: NodeView<'_>) -> Option<u8> {
    OPS.iter().position(|&op| *node.op() == op).map(|op| op as u8)
}

fn floats(bytes: &[u8]) -> Vec<f32> {
    bytes.as_chunks().0.iter().copied().map(f32::from_le_bytes).collect()
}

impl Buffer {
    fn new(array: Array) -> Arc<Self> {
        log("allocate");
        Arc::new(Self(array))
    }
}

impl Drop for Buffer {
    fn drop(&mut self) {
        log("free");
    }
}

impl SubgraphProperty for Device {
    fn supports(&self, node: NodeView<'_>) -> Result<(), Reason> {
        op_of(node).map(drop).ok_or(Reason::UNSUPPORTED_OPERATOR)
    }

    fn grouping(&self) -> Grouping {
        Grouping::patterns([Pattern::new("one").any("node")])
    }
}

impl Backend for Device {
    fn name(&self) -> &str {
        "device"
    }

    fn properties(&self, options: &Options) -> Result<Vec<Box<dyn SubgraphProperty>>, HookError> {
        for key in ["mode", "library", "broken", "ask"] {
            options.get(key);
        }
        Ok(vec![Box::new(Self)])
    }

    fn compile(
        &self,
        subgraph: &Subgraph<'_>,
        _: &FusedNode,
        options: &Options,
    ) -> Result<Option<Box<dyn Kernel>>, HookError> {
        log("compile");
        let op = subgraph.nodes().find_map(op_of).ok_or("the node is not supported")?;
        if options.get("broken").is_some_and(|broken| broken == OPS[op as usize]) {
            return Err("the compiler is broken".into());
        }
        if let Some(path) = options.get("ask") {
            tell(subgraph, path)?;
        }
        let weight = subgraph.inputs().find_map(|value| value.constant()?.bytes().map(|bytes| floats(bytes)));
        Ok(Some(Box::new(Step { op, weight: weight.unwrap_or_default() })))
    }

    fn load(&self, saved: &[u8], _: &Options) -> Result<Box<dyn Kernel>, HookError> {
        log("load");
        Ok(Box::new(Step { op: saved[0], weight: floats(&saved[1..]) }))
    }

    fn compatibility(&self, _: &Options) -> Result<Compatibility, HookError> {
        Ok(Compatibility { version: "in Rust".into(), free_options: vec!["library".into()] })
    }
}

fn tell(subgraph: &Subgraph<'_>, path: &str) -> Result<(), HookError> {
    for (name, length) in subgraph.sizes().named() {
        eprintln!("size {name}={length}");
    }
    for value in subgraph.private_outputs() {
        eprintln!("private {}", value.name());
    }
    let model = subgraph.to_onnx()?;
    eprintln!("fingerprint {:032x}", subgraph.fingerprint()?);
    // The bytes are the plugin's to keep, and to drop on any thread.
    let path = path.to_owned();
    Ok(std::thread::spawn(move || std::fs::write(path, model)).join().expect("writing does not panic")?)
}

impl Kernel for Step {
    fn run(&self, inputs: &[Input<'_>], outputs: &mut [Output<'_>]) -> Result<(), HookError> {
        let mut operands = Vec::new();
        for input in inputs.iter().filter_map(|input| input.array().ok()) {
            operands.push(match input.opaque() {
                Some(private) => private.clone().downcast().map_err(|_| "the value is not the device's")?,
                None => {
                    log("upload");
                    Buffer::new(input.to_array()?)
                }
            });
        }
        let first = operands[0].0.view()?;
        let last = operands[operands.len() - 1].0.view()?.elements::<f32>()?;
        let second = if self.weight.is_empty() { last } else { &self.weight };
        let apply = |(&x, &y): (&f32, &f32)| [x + y, x * y, -x, x.max(0.0)][self.op as usize];
        let elements = Vec::from_iter(first.elements::<f32>()?.iter().zip(second.iter().cycle()).map(apply));
        let result = Buffer::new(Array::new(first.dims(), &elements)?);
        if outputs[0].may_be_private() {
            return Ok(outputs[0].write_opaque(result)?);
        }
        log("download");
        Ok(outputs[0].copy_from(result.0.view()?)?)
    }

    fn owns_weights(&self) -> bool {
        true
    }

    fn save(&self) -> Result<Option<Vec<u8>>, HookError> {
        let weight = self.weight.iter().flat_map(|element| element.to_le_bytes());
        Ok(Some([self.op].into_iter().chain(weight).collect()))
    }
}
