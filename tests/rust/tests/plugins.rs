//! A Rust backend behaves alike linked and loaded, in every hook.

use std::error::Error;
use std::fmt::Write;
use std::sync::Arc;

use subgraft::runtime::{Array, Kernel, Output};
use subgraft::{Backend, Model, Settings, ValueView};
use subgraft_tests::plugin::{linked, loaded};
use subgraft_tests::synthetic::Family;

const VARIED: &str = "g (f32[n, 20] x, bool c) => (y, z, same, flat) <f32[1] w = {2.0}, i64[1] all = {-1}> {
    t = Transpose(x) a = Relu(t) b = Tanh(t) d = Add(t, b) back = Transpose(d)
    e = Foreign(back) f = Mul(e, w) s = Sin(f) h = Softmax(s) i = Cos(h) j = Softmax(i) k = Elu(j)
    l = Softmax(k) m = Exp(l) o = Softmax(m) size = Shape(x) flat = Reshape(x, all) same = Identity(x)
    y = If(c) <then_branch = t () => (u) { p = Mul(o, w) q = Tanh(p) u = Relu(q) },
               else_branch = e () => (v) { v = Relu(o) }>
    z = Reshape(a, size)
}";
const BROKEN: &str = "g (f32[20] x) => (y) { a = Relu(x) b: f32[20] = Foreign(a) y = Relu(b) }";
const SYMBOL: &str = "<dialect: mxnet, opset_import: []> g (x) => (y) { y = Relu(x) }";
const WEIGHTED: &str = "g (f32[2] x) => (y) <f32[2] w = {3.0, 4.0}> { y = Add(x, w) }";

fn settings(options: &[(&str, &str)]) -> Settings {
    let mut settings = Settings::default();
    settings.options = options.iter().map(|&(key, value)| (key.into(), value.into())).collect();
    settings.strict = true;
    settings
}

/// The partitioned model, and every reason.
fn outcome(model: &Model, backend: Arc<dyn Backend>, settings: &Settings) -> String {
    let partitioned = subgraft::partition(model.clone(), &[backend], settings).unwrap();
    let mut text = format!("{:#}\n", partitioned.model());
    for refusal in partitioned.scopes().flat_map(|scope| scope.refusals()) {
        writeln!(text, "{}: {:?}", refusal.node, refusal.reason).unwrap();
    }
    text
}

#[test]
fn every_hook_sees_and_says_the_same() {
    let mut models = Family::ALL.map(|family| Model::from(family.graph(30))).to_vec();
    models.extend([VARIED, BROKEN, SYMBOL].map(|text| text.parse::<Model>().unwrap()));
    let (plugin, mut all) = (loaded(), String::new());
    assert_eq!((plugin.name(), plugin.caveat()), ("probe", Some("only for tests")));
    for model in &models {
        for style in ["merged", "connected", "patterns", "selector", "units"] {
            let mut settings = settings(&[("style", style)]);
            settings.bridge = style == "connected";
            let expected = outcome(model, linked(), &settings);
            assert_eq!(outcome(model, plugin.clone(), &settings), expected, "{style}");
            all += &expected;
        }
    }
    let lowered = ["1.5, 1.5", "{0x21, 0xf}", "{0.5, -2.0}"];
    for sign in ["probe:Fused", "pair", "trimmed", "refused", "given up", "alpha = 0.5", "Body"]
        .iter()
        .chain(&lowered)
    {
        assert!(all.contains(sign), "no model led to {sign}");
    }
}

#[test]
fn a_weight_that_is_handed_back_is_not_copied() {
    let model: Model = WEIGHTED.parse().unwrap();
    let address = |value: ValueView<'_>| Some(value.constant()?.bytes()?.as_ptr());
    let original = model.graph().initializers().find_map(address);
    let partitioned = subgraft::partition(model, &[loaded()], &settings(&[])).unwrap();
    let again = partitioned.model().graph().initializers().find(|value| value.name() == "again");
    assert_eq!(address(again.unwrap()), original);
}

#[test]
fn a_lowering_sees_an_operand_that_has_just_been_folded() {
    let text = "g (f32[20] x) => (y) {
        a = Relu(x) t = Softmax(a) size = Shape(t) b: f32[20] = Picky(a, size) y = Relu(b) }";
    let (model, mut settings) = (text.parse().unwrap(), settings(&[]));
    settings.bridge = true;
    let [expected, got] = [linked(), loaded()].map(|backend| outcome(&model, backend, &settings));
    assert!(expected.contains("Reshape"), "{expected}");
    assert_eq!(got, expected);
}

fn kernel(settings: &Settings) -> Result<Arc<dyn Kernel>, Box<dyn Error>> {
    let program = subgraft::lower(WEIGHTED.parse()?, &[loaded()], settings)?;
    Ok(program.calls()[0].kernel.clone().ok_or("no kernel")?)
}

#[test]
fn a_kernel_outlives_its_backend_and_its_model() {
    let (kernel, mut result) = (kernel(&settings(&[])).unwrap(), Array::default());
    std::thread::scope(|scope| {
        _ = scope.spawn(|| kernel.run(&[], &mut [Output::from(&mut result)]).unwrap())
    });
    assert_eq!(result.view().unwrap().elements::<f32>().unwrap(), [3.0, 4.0]);
}

#[test]
fn errors_and_panics_name_the_plugin_and_the_hook() {
    let fallible = "properties pre_partition connect_subgraph_outputs connect_subgraph_inputs post_partition compile run";
    let others = "grouping limits supports select review create_subgraph_node";
    let panics = fallible.split(' ').chain(others.split(' ')).map(|hook| ("panic", hook, "panic: as asked"));
    for (how, hook, cause) in fallible.split(' ').map(|hook| ("fail", hook, "as asked")).chain(panics) {
        let message = match kernel(&settings(&[(how, hook), ("style", "selector")])) {
            Ok(kernel) => kernel.run(&[], &mut []).unwrap_err().to_string(),
            Err(error) => {
                assert_eq!(error.to_string(), format!("backend `probe` failed in {hook}"));
                error.source().unwrap().to_string()
            }
        };
        assert!(message.contains("subgraft_tests"), "{message}");
        assert!(message.ends_with(&format!("in {hook}: {cause}")), "{message}");
    }
}
