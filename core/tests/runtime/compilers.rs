//! What a real compiler is given, and what its kernels may do.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};

use subgraft::format::onnx;
use subgraft::runtime::{Array, Input, Kernel, Output};
use subgraft::{Backend, HookError, Model, Settings, Subgraph, ValueView};

use crate::naive::{Naive, NaiveHost, Ops, Value, value};

const OPS: Ops = Ops(&["Neg", "Sub"]);

/// What `look` finds in each subgraph that is compiled.
fn seen<T: Send + 'static>(model: Model, settings: &Settings, look: fn(&Subgraph<'_>) -> T) -> Vec<T> {
    let found = Arc::new(Mutex::new(Vec::new()));
    let shared = found.clone();
    let backend = subgraft::backend_with_kernels("npu", OPS, move |subgraph| {
        shared.lock().unwrap().push(look(subgraph));
        Ok(Naive::part(subgraph))
    });
    subgraft::lower(model, &[backend], settings).unwrap();
    std::mem::take(&mut found.lock().unwrap())
}

fn names<'g>(values: impl Iterator<Item = ValueView<'g>>) -> String {
    Vec::from_iter(values.map(ValueView::name)).join(" ")
}

fn fingerprint(model: Model) -> u128 {
    seen(model, &Settings::default(), |subgraph| subgraph.fingerprint().unwrap())[0]
}

fn one_node_each() -> Settings {
    let mut settings = Settings::default();
    settings.max_nodes = Some(1);
    settings
}

#[test]
fn the_onnx_model_has_the_ports_in_order_and_the_weights() {
    let text =
        "g (f32[2] p, f32[2] q) => (z, a) <f32[2] w = {1, 2}> { a = Sub(q, w) b = Sub(a, p) z = Abs(b) }";
    let models = seen(text.parse().unwrap(), &Settings::default(), |subgraph| subgraph.to_onnx().unwrap());
    let model = onnx::from_bytes(models[0].clone(), None).unwrap();
    assert_eq!(names(model.graph().inputs()), "q p");
    assert_eq!(names(model.graph().outputs()), "a b");
    let results =
        Naive::whole(model.graph()).evaluate(vec![(vec![2], vec![5., 5.]), (vec![2], vec![1., 1.])]);
    assert_eq!(results[1].1, [3., 2.]);
}

#[test]
fn a_fingerprint_ignores_names_and_nothing_else() {
    let text = "g (f32[n] p, f32[n] q) => (b) <f32[1] w = {1}> { a = Sub(q, w) b = Sub(a, p) }";
    let original = fingerprint(text.parse().unwrap());
    let renamed = "h (f32[m] r, f32[m] s) => (d) <f32[1] v = {1}> { c = Sub(s, v) d = Sub(c, r) }";
    assert_eq!(fingerprint(renamed.parse().unwrap()), original);
    let stored = onnx::to_bytes(&text.parse().unwrap()).unwrap();
    assert_eq!(fingerprint(onnx::from_bytes(stored, None).unwrap()), original);

    for (old, new) in [
        ("{1}", "{2}"),
        ("f32[1]", "f32[]"),
        ("f32[n] p", "f32[1] p"),
        ("Sub(a, p)", "Sub(p, a)"),
        ("Sub(a, p)", "Sub(a, p) <mode = 1>"),
        ("(b)", "(a, b)"),
    ] {
        assert_ne!(fingerprint(text.replace(old, new).parse().unwrap()), original, "{new}");
    }
}

#[test]
fn compile_sees_the_planning_sizes_and_the_private_outputs() {
    let text = "g (f32[n] x) => (y, c) { a = Neg(x) b = Neg(a) h = Abs(b) c = Sub(h, b) y = Neg(c) }";
    let mut settings = one_node_each();
    settings.sizes.insert("n", 7);
    let found = seen(text.parse().unwrap(), &settings, |subgraph| {
        let elements = subgraph.sizes().elements(subgraph.outputs().next().unwrap().ty());
        format!("{elements}:{}", names(subgraph.private_outputs()))
    });
    assert_eq!(found, ["7:a", "7:", "7:", "7:"]);
}

/// Keeps its results on a device if it may, and counts those that it must copy out.
struct OnDevice {
    model: Naive,
    copies: Arc<AtomicUsize>,
}

impl Kernel for OnDevice {
    fn run(&self, inputs: &[Input<'_>], outputs: &mut [Output<'_>]) -> Result<(), HookError> {
        let mut operands = Vec::new();
        for input in inputs {
            operands.push(match *input {
                Input::Omitted => continue,
                Input::InPlace { output, dims } => (dims.to_vec(), outputs[output].write(dims)?.to_vec()),
                Input::Array(array) => match array.opaque() {
                    Some(private) => private.downcast_ref::<Value>().unwrap().clone(),
                    None => value(array),
                },
            });
        }
        for (output, result) in outputs.iter_mut().zip(self.model.evaluate(operands)) {
            if output.may_be_private() {
                output.write_opaque(Arc::new(result))?;
            } else {
                self.copies.fetch_add(1, Ordering::Relaxed);
                output.write(&result.0)?.copy_from_slice(&result.1);
            }
        }
        Ok(())
    }

    fn in_place(&self) -> Vec<(usize, usize)> {
        vec![(0, 0)]
    }

    fn owns_weights(&self) -> bool {
        true
    }
}

/// It fails to compile the node that gives `refused`.
fn device(copies: Arc<AtomicUsize>, refused: &'static str) -> Arc<dyn Backend> {
    subgraft::backend_with_kernels("npu", OPS, move |subgraph| {
        if names(subgraph.outputs()) == refused {
            return Err("as asked".into());
        }
        let model = onnx::from_bytes(subgraph.to_onnx()?, None)?;
        Ok(OnDevice { model: Naive::whole(model.graph()), copies: copies.clone() })
    })
}

#[test]
fn only_tensors_that_others_read_leave_the_device() {
    for (length, refused, expected_copies) in [("2", "", 2), ("n", "", 2), ("2", "b", 3), ("n", "b", 3)] {
        let text = "g (f32[N] x) => (y) <f32[2] w = {1, 2}> { a = Sub(x, w) b = Neg(a) c = Neg(b) h = Abs(c) d = Neg(h) y = Sub(d, w)
        }";
        let model = text.replace("[N]", &format!("[{length}]")).parse().unwrap();
        let copies = Arc::new(AtomicUsize::new(0));
        let program = subgraft::lower(model, &[device(copies.clone(), refused)], &one_node_each()).unwrap();
        let executable = program.load(&NaiveHost).unwrap();
        let x = Array::new(&[2], &[0f32, 5.]).unwrap();
        let outputs = executable.run(&[("x", x.view().unwrap())]).unwrap();
        assert_eq!(value(outputs[0].view().unwrap()).1, [-2., -5.]);
        assert_eq!(copies.load(Ordering::Relaxed), expected_copies);
    }
}
