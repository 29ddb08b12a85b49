//! Kernels that are saved and loaded, and the threads that they are lent.

use std::sync::atomic::{AtomicUsize, Ordering};

use serde_json::{Value, json};
use subgraft::runtime::{Array, Executable, Input, Output, Workers};
use subgraft::{Backend, Settings};
use subgraft_backends::elementwise::Elementwise;

use crate::{NoHost, backends, load, run, with_threads};

/// The model `text`, by way of its compiled form.
pub(crate) fn reload(text: &str, settings: &Settings) -> Executable {
    let compiled = subgraft::compile_ahead(text.parse().unwrap(), &backends(), settings).unwrap();
    assert_eq!(compiled.unsaved, [0]);
    subgraft::lower(compiled.model, &backends(), settings).unwrap().load(&NoHost).unwrap()
}

pub(crate) fn bits(outputs: &[(Vec<i64>, Vec<f32>)]) -> Vec<(Vec<i64>, Vec<u32>)> {
    outputs.iter().map(|(dims, elements)| (dims.clone(), bytemuck::cast_slice(elements).to_vec())).collect()
}

/// The saved circuit of `Sin(x)`.
fn sine() -> Value {
    let terms = json!([{"Input": {"port": 0}}, {"Apply": ["Sin", [0, 0]]}]);
    json!({"input_count": 1, "terms": terms, "outputs": [1], "in_place": [[0, 0]], "integer_ports": []})
}

#[test]
fn a_literal_need_not_be_finite() {
    let text = "g (f32[2] x) => (y) { a = Mean(x, x) y = LeakyRelu(a) <alpha = inf> }";
    let inputs = [Array::new(&[2], &[-1f32, 2.0]).unwrap()];
    let settings = with_threads("1");
    assert_eq!(run(&load(text, &settings), &inputs)[0].1, [f32::NEG_INFINITY, 2.0]);
    assert_eq!(run(&reload(text, &settings), &inputs)[0].1, [f32::NEG_INFINITY, 2.0]);
}

#[test]
fn reductions_and_moves_are_saved() {
    let text = "g (f32[N] x, i64[2] s) => (y, z) {
        a = Reshape(x, s)  b = Transpose(a)  c = Softmax(b)  y = Concat(c, b) <axis = 0>  z = ReduceMax(c)
    }";
    let inputs = [Array::new(&[4], &[1f32, 2.0, 1.0, 2.0]).unwrap(), Array::new(&[2], &[2i64, -1]).unwrap()];
    let expected = [(vec![4, 2], vec![0.5, 0.5, 0.5, 0.5, 1.0, 1.0, 2.0, 2.0]), (vec![1, 1], vec![0.5])];
    assert_eq!(run(&reload(text, &with_threads("1")), &inputs), expected);
}

#[test]
fn the_saved_name_of_a_function_keeps_its_meaning() {
    let operands = [-1f32, 2.0].map(|number| Array::new(&[1], &[number]).unwrap());
    let inputs = operands.each_ref().map(|operand| Input::Array(operand.view().unwrap()));
    for (name, expected) in [
        ("Sub", -3.0),
        ("Div", -0.5),
        ("AtLeast", 2.0),
        ("AtMost", -1.0),
        ("Above", 0.0),
        ("Leaky", -2.0),
        ("Elu", 2.0 * (-1f32).exp_m1()),
        ("DecayFrom", (-3f32).exp()),
        ("UnlessNan", -1.0),
    ] {
        let terms = json!([{"Input": {"port": 0}}, {"Input": {"port": 1}}, {"Apply": [name, [0, 1]]}]);
        let circuit =
            json!({"input_count": 2, "terms": terms, "outputs": [2], "in_place": [], "integer_ports": []});
        let kernel = Elementwise.load(circuit.to_string().as_bytes(), &Default::default()).unwrap();
        let mut result = Array::default();
        kernel.run(&inputs, &mut [Output::from(&mut result)]).unwrap();
        let found = result.view().unwrap().elements::<f32>().unwrap()[0];
        assert!((found - expected).abs() < 1e-6, "{name} gives {found}");
    }
}

#[test]
fn a_circuit_that_is_not_well_formed_is_refused() {
    let load = |circuit: &Value| Elementwise.load(circuit.to_string().as_bytes(), &Default::default());
    assert!(load(&sine()).is_ok());
    for (place, wrong) in [
        ("/input_count", json!(0)),
        ("/input_count", json!(u64::MAX)),
        ("/terms/0", json!({"Literal": {"bits": 0, "rank": u64::MAX}})),
        ("/terms/1/Apply/0", json!("Teleport")),
        ("/terms/1/Apply/1/1", json!(1)),
        ("/terms/1", json!({"Move": [{"Concat": {"axis": 0}}, []]})),
        ("/terms/1", json!({"Reduce": {"reduction": "Sum", "x": 1, "from": 0, "keeps_axes": true}})),
        ("/integer_ports", json!([1])),
        ("/outputs", json!([2])),
        ("/in_place/0", json!([0, 1])),
        ("/in_place/0", json!([1, 0])),
    ] {
        let mut circuit = sine();
        *circuit.pointer_mut(place).unwrap() = wrong;
        assert!(load(&circuit).is_err(), "{circuit}");
    }
}

/// Notes how many threads it is asked for.
struct Lent(AtomicUsize);

impl Workers for Lent {
    fn run(&self, threads: usize, job: &(dyn Fn() + Sync)) {
        self.0.store(threads, Ordering::Relaxed);
        job();
    }
}

#[test]
fn the_option_threads_limits_those_that_are_lent() {
    let kernel = Elementwise.load(sine().to_string().as_bytes(), &with_threads("3").options).unwrap();
    let input = Array::new(&[1 << 18], &vec![0f32; 1 << 18]).unwrap();
    let lent = Lent(AtomicUsize::new(0));
    let mut result = Array::default();
    let output = Output::from(&mut result).with_workers(&lent);
    kernel.run(&[Input::Array(input.view().unwrap())], &mut [output]).unwrap();
    assert_eq!(lent.0.into_inner(), 3);
}
