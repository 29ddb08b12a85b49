//! What the backend declines, and why.

use subgraft::runtime::Array;
use subgraft::{Model, SubgraphProperty};
use subgraft_backends::elementwise::Elementwise;

use crate::{backends, load, with_threads};

#[test]
fn each_refusal_names_its_cause() {
    for (opset, node, cause) in [
        (20, "MatMul(x, x)", "operator"),
        (20, "Softmax(m) <axis = 0>", "not known to be the last"),
        (11, "ReduceSum(m) <axes = [0]>", "not known to be the last"),
        (20, "ReduceSum(m, n)", "not constant"),
        (20, "ReduceSum(m) <noop_with_empty_axes = 1>", "no axis"),
        (20, "LayerNormalization(m, x) <stash_type = 11>", "`stash_type`"),
        (20, "Gather(m, n)", "one constant scalar"),
        (20, "Pad(x, n) <mode = \"edge\">", "`mode`"),
        (20, "Split(x, n) <num_outputs = 1>", "both `num_outputs` and `split`"),
        (20, "Reshape(m, x)", "integers"),
        (20, "Transpose(n)", "f32"),
        (20, "acme:Relu(x)", "operator"),
        (20, "Add(n, n)", "f32"),
        (20, "Pow(x, n)", "f32"),
        (6, "Add(x, x) <broadcast = 1>", "`broadcast` is not supported"),
        (6, "PRelu(x, x)", "before opset 7"),
        (20, "Clip(x) <min = 0.0>", "`min` is not supported"),
        (20, "Elu(x) <alpha = 1>", "`alpha` is of the wrong type"),
        (20, "Gelu(x) <approximate = \"fast\">", "`approximate`"),
        (20, "Add(x)", "lacks its input 1"),
        (20, "Sum()", "lacks its input 0"),
        (20, "Relu(x, x)", "number of inputs"),
    ] {
        let text = format!(
            "<opset_import: [\"\": {opset}, \"acme\": 1]> g (f32[2] x, f32[2, 2] m, i64[2] n) => (y) {{ y = {node} }}"
        );
        let model: Model = text.parse().unwrap();
        let reason = Elementwise.supports(model.graph().nodes().next().unwrap()).unwrap_err().to_string();
        assert!(reason.contains(cause), "{node}: {reason}");
    }
}

#[test]
fn threads_must_be_a_positive_number() {
    for threads in ["0", "many"] {
        let model = "g (f32[2] x) => (y) { y = Relu(x) }".parse().unwrap();
        let error = subgraft::partition(model, &backends(), &with_threads(threads)).err().unwrap();
        assert!(format!("{error:?}").contains("`threads` must be a whole number"), "{error:?}");
    }
}

#[test]
fn shapes_that_do_not_broadcast_are_an_error() {
    let executable = load("g (f32[N] x, f32[M] w) => (y) { y = Add(x, w) }", &with_threads("1"));
    let (x, w) = (Array::new(&[2], &[0f32; 2]).unwrap(), Array::new(&[3], &[0f32; 3]).unwrap());
    let error = executable.run(&[("x", x.view().unwrap()), ("w", w.view().unwrap())]).unwrap_err();
    assert!(format!("{error:?}").contains("the shapes [2] and [3] do not broadcast"), "{error:?}");
}
