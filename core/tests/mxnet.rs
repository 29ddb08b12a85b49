//! MXNet symbols in and out, judged on the JSON alone.

use std::hash::{DefaultHasher, Hash, Hasher};

use insta::assert_snapshot;
use serde_json::{Value, json};
use subgraft::format::{mxnet, onnx};
use subgraft::graph::{Attr, Tensor, Type};
use subgraft::{FusedNode, OutputWiring};
use subgraft::{HookError, InputWiring, NodeView, Reason, Settings, Subgraph, SubgraphProperty};

#[derive(Clone, Copy)]
struct Takes(&'static str);

impl SubgraphProperty for Takes {
    fn supports(&self, node: NodeView<'_>) -> Result<(), Reason> {
        self.0.split(' ').any(|op| *node.op() == op).then_some(()).ok_or(Reason::UNSUPPORTED_OPERATOR)
    }
}

/// Takes `relu`, and does what its name says with it.
#[derive(Clone, Copy, PartialEq)]
enum Hooked {
    AddsConstant,
    Emits(&'static str),
    Forwards,
}

impl SubgraphProperty for Hooked {
    fn supports(&self, node: NodeView<'_>) -> Result<(), Reason> {
        Takes("relu").supports(node)
    }

    fn create_subgraph_node(&mut self, _: &Subgraph<'_>) -> Result<FusedNode, Reason> {
        Ok(if let Self::Emits(op) = *self { FusedNode::operator(op, 1, 1) } else { FusedNode::call() })
    }

    fn connect_subgraph_outputs(
        &mut self,
        it: &Subgraph<'_>,
        wiring: &mut OutputWiring,
    ) -> Result<(), HookError> {
        let (input, output) = it.inputs().zip(it.outputs()).next().unwrap();
        match self {
            Self::Forwards => wiring.forward(output, input),
            _ => wiring.connect(output, 0),
        }
        Ok(())
    }

    fn connect_subgraph_inputs(
        &mut self,
        it: &Subgraph<'_>,
        wiring: &mut InputWiring,
    ) -> Result<(), HookError> {
        it.inputs().for_each(|input| wiring.push(input));
        if *self == Self::AddsConstant {
            wiring.push_constant("scale", Tensor::new(&[], &[2f32]));
        }
        Ok(())
    }
}

fn rewrite(
    symbol: &Value,
    property: impl SubgraphProperty + Clone + Send + Sync + 'static,
) -> Result<Value, mxnet::Error> {
    let model = mxnet::from_bytes(symbol.to_string().as_bytes())?;
    let result = subgraft::partition(model, &[subgraft::backend("npu", property)], &Settings::default());
    Ok(serde_json::from_str(&mxnet::to_string(&result.unwrap())?).unwrap())
}

fn node(op: &str, name: &str, inputs: &[usize]) -> Value {
    json!({"op": op, "name": name, "inputs": Vec::from_iter(inputs.iter().map(|it| [*it, 0, 0]))})
}

fn symbol(nodes: Vec<Value>, heads: &[usize]) -> Value {
    let variables = Vec::from_iter((0..nodes.len()).filter(|&index| nodes[index]["op"] == "null"));
    let (heads, attrs) = (&node("", "", heads)["inputs"], json!({"mxnet_version": ["int", 10901]}));
    json!({"nodes": nodes, "arg_nodes": variables, "heads": heads, "attrs": attrs})
}

fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

fn number(value: &Value) -> usize {
    value.as_u64().unwrap() as usize
}

fn outline(symbol: &Value) -> String {
    let mut text = String::new();
    for (index, node) in items(&symbol["nodes"]).iter().enumerate() {
        let mut attrs = node["attrs"].as_object().cloned().unwrap_or_default();
        if let Some(body) = attrs.remove("subgraph") {
            assert_eq!(body.as_str().unwrap().parse::<Value>().unwrap(), node["subgraphs"][0]);
        }
        text += &format!("{index} {} {} {}", node["op"].as_str().unwrap(), node["name"], node["inputs"]);
        text.extend(attrs.iter().map(|(key, value)| format!(" {key}={value}")));
        text.extend(items(&node["control_deps"]).iter().map(|earlier| format!(" after {earlier}")));
        for body in items(&node["subgraphs"]) {
            text.extend(outline(body).lines().map(|line| format!("\n    {line}")));
        }
        text.push('\n');
    }
    text + &format!("heads {}", symbol["heads"])
}

fn walk(symbol: &Value) -> Vec<usize> {
    fn visit(symbol: &Value, index: usize, order: &mut Vec<usize>) {
        if !order.contains(&index) {
            let node = &symbol["nodes"][index];
            let needs =
                items(&node["inputs"]).iter().map(|edge| &edge[0]).chain(items(&node["control_deps"]));
            needs.for_each(|need| visit(symbol, number(need), order));
            order.push(index);
        }
    }
    let mut order = Vec::new();
    items(&symbol["heads"]).iter().for_each(|head| visit(symbol, number(&head[0]), &mut order));
    order
}

/// Runs a symbol as MXNet does, with hashes for tensors. `bind` gives the cell of the variable at a place.
fn run(symbol: &Value, cells: &mut Vec<u64>, bind: &dyn Fn(usize, &Value) -> usize) -> Vec<usize> {
    let (mut results, mut places) = (vec![Vec::new(); items(&symbol["nodes"]).len()], 0..);
    let read = |results: &[Vec<usize>], edges: &Value| {
        Vec::from_iter(items(edges).iter().map(|edge| results[number(&edge[0])][number(&edge[1])]))
    };
    for index in walk(symbol) {
        let node = &symbol["nodes"][index];
        let inputs = read(&results, &node["inputs"]);
        results[index] = match node["op"].as_str().unwrap() {
            "null" => vec![bind(places.next().unwrap(), node)],
            "_CachedOp" => {
                let body = node["attrs"]["subgraph"].as_str().unwrap().parse().unwrap();
                run(&body, cells, &|place, _| inputs[place])
            }
            op => {
                let mut hasher = DefaultHasher::new();
                (op, Vec::from_iter(inputs.iter().map(|&cell| cells[cell]))).hash(&mut hasher);
                cells.extend([hasher.finish(), !hasher.finish()]);
                if op == "BatchNorm" {
                    inputs[3..].iter().for_each(|&state| cells[state] = hasher.finish() / 3);
                }
                vec![cells.len() - 2, cells.len() - 1]
            }
        };
    }
    read(&results, &symbol["heads"])
}

const VARIABLES: usize = 4;

/// The outputs, and what becomes of each variable.
fn outcome(symbol: &Value) -> Vec<u64> {
    let mut cells = Vec::from_iter(0..VARIABLES as u64);
    let heads =
        run(symbol, &mut cells, &|_, node| node["attrs"]["__cell__"].as_str().unwrap().parse().unwrap());
    heads.into_iter().chain(0..VARIABLES).map(|cell| cells[cell]).collect()
}

fn random_symbol(random: &mut fastrand::Rng) -> Value {
    let variable = |cell: usize| json!({"op": "null", "name": "n", "inputs": [], "attrs": {"__cell__": cell.to_string()}});
    let mut nodes = Vec::from_iter((0..VARIABLES).map(variable));
    for index in VARIABLES..random.usize(6..24) {
        let (op, count) =
            random.choice([("exp", 1), ("cos", 1), ("add", 2), ("Concat", 3), ("BatchNorm", 3)]).unwrap();
        let mut inputs = Vec::from_iter((0..count).map(|_| random.usize(..index)));
        inputs.extend((0..2).filter(|_| op == "BatchNorm").map(|_| random.usize(..VARIABLES)));
        nodes.push(node(op, "n", &inputs));
        if inputs[0] >= VARIABLES {
            nodes[index]["inputs"][0][1] = random.usize(..2).into();
        }
        if random.u8(..6) == 0 {
            nodes[index]["control_deps"] = json!([random.usize(..index)]);
        }
    }
    let heads = [nodes.len() - 1, random.usize(..nodes.len()), random.usize(..nodes.len())];
    symbol(nodes, &heads)
}

#[test]
fn random_symbols_compute_the_same_outputs_and_states() {
    for seed in 0..300 {
        let original = random_symbol(&mut fastrand::Rng::with_seed(seed));
        let copy = rewrite(&original, Takes("")).unwrap();
        assert_eq!(items(&copy["nodes"]).len(), items(&original["nodes"]).len(), "seed {seed}");
        assert_eq!(rewrite(&copy, Takes("")).unwrap(), copy, "seed {seed}");
        let once = rewrite(&original, Takes(["exp add", "exp BatchNorm"][seed as usize % 2])).unwrap();
        let twice = rewrite(&once, Takes("cos Concat BatchNorm _CachedOp")).unwrap();
        for result in [copy, once, twice] {
            assert_eq!(outcome(&result), outcome(&original), "seed {seed}\n{}", outline(&result));
        }
    }
}

#[test]
fn an_old_file_is_mended_for_the_body() {
    let old = json!({"arg_nodes": [0, 1, 2], "heads": [[4, 0]], "nodes": [
        {"op": "null", "name": "x", "param": {}, "inputs": [], "backward_source_id": -1, "attr": {"lr_mult": "2"}},
        {"op": "null", "name": "g", "inputs": []},
        {"op": "null", "name": "b", "inputs": []},
        {"op": "BatchNorm", "name": "bn", "inputs": [[0, 0], [1, 0], [2, 0]],
         "param": {"eps": "1", "fix_gamma": "True"}, "attr": {"eps": "1e-05", "gamma_wd_mult": "0"}},
        {"op": "argmax", "name": "top", "param": {"axis": "-1"}, "inputs": [[3, 0]]}]});
    assert_snapshot!(outline(&rewrite(&old, Takes("BatchNorm")).unwrap()), @r#"
    0 null "x" [] __lr_mult__="2"
    1 null "g" [] __wd_mult__="0"
    2 null "b" []
    3 null "bn_moving_mean" []
    4 null "bn_moving_var" []
    5 _CachedOp "npu_bn" [[0,0,0],[1,0,0],[2,0,0],[3,0,0],[4,0,0]] __backend__="npu"
        0 null "x" []
        1 null "g" []
        2 null "b" []
        3 null "bn_moving_mean" []
        4 null "bn_moving_var" []
        5 BatchNorm "bn" [[0,0,0],[1,0,0],[2,0,0],[3,0,0],[4,0,0]] eps="1e-05" fix_gamma="True"
        heads [[5,0,0]]
    6 argmax "top" [[5,0,0]]
    heads [[6,0,0]]
    "#);
}

#[test]
fn control_flow_follows_the_new_order_of_its_variables() {
    let mut nodes = Vec::from_iter(["a", "b", "c"].map(|name| node("null", name, &[])));
    let mut body = nodes.clone();
    body.extend([node("exp", "e", &[0]), node("cos", "h", &[1]), node("exp", "f", &[2])]);
    body.push(node("Concat", "y", &[3, 4, 5]));
    nodes.push(node("_foreach", "loop", &[0, 1, 2]));
    nodes[3]["attrs"] = json!({"in_data_locs": "[0]", "in_state_locs": "[1]", "remain_locs": "[2]"});
    nodes[3]["subgraphs"] = json!([symbol(body, &[6])]);
    assert_snapshot!(outline(&rewrite(&symbol(nodes, &[3]), Takes("exp")).unwrap()), @r#"
    0 null "a" []
    1 null "b" []
    2 null "c" []
    3 _foreach "loop" [[0,0,0],[1,0,0],[2,0,0]] in_data_locs="[0]" in_state_locs="[2]" remain_locs="[1]"
        0 null "a" []
        1 null "c" []
        2 _CachedOp "npu_e" [[0,0,0],[1,0,0]] __backend__="npu"
            0 null "a" []
            1 exp "e" [[0,0,0]]
            2 null "c" []
            3 exp "f" [[2,0,0]]
            heads [[1,0,0],[3,0,0]]
        3 null "b" []
        4 cos "h" [[3,0,0]]
        5 Concat "y" [[2,0,0],[4,0,0],[2,1,0]]
        heads [[5,0,0]]
    heads [[3,0,0]]
    "#);
}

#[test]
fn no_result_of_a_convolution_stays_blocked_beside_a_partition() {
    let mut nodes =
        vec![node("null", "x", &[]), node("Convolution", "c", &[0, 0]), node("Activation", "a", &[1])];
    nodes[1]["attrs"] = json!({"num_filter": "8"});
    let original = symbol(nodes, &[2]);
    let products = |ops| outline(&rewrite(&original, Takes(ops)).unwrap()).matches("_mul_scalar").count();
    assert_eq!(["", "Activation", "Convolution", "Convolution Activation"].map(products), [0, 1, 1, 1]);
}

#[test]
fn a_convolution_that_is_fused_for_onednn_is_never_written_beside_a_partition() {
    let nodes = vec![node("null", "x", &[]), node("_sg_mkldnn_conv", "c", &[0, 0]), node("relu", "y", &[1])];
    let original = symbol(nodes, &[2]);
    for ops in ["relu", "_sg_mkldnn_conv"] {
        let error = rewrite(&original, Takes(ops)).unwrap_err();
        assert!(error.to_string().contains("is fused for oneDNN"), "{error}");
    }
    rewrite(&original, Takes("")).unwrap();
}

#[test]
fn a_partition_without_operands_stays_inline() {
    let result = rewrite(&symbol(vec![node("_zeros", "z", &[])], &[0]), Takes("_zeros")).unwrap();
    assert_eq!(outline(&result), "0 _zeros \"z\" [] __backend__=\"npu\"\nheads [[0,0,0]]");
}

#[test]
fn hooks_are_honoured_or_refused_by_name() {
    let original = symbol(vec![node("null", "x", &[]), node("relu", "y", &[0])], &[1]);
    let show = |hooked| rewrite(&original, hooked).map_or_else(|error| error.to_string(), |it| outline(&it));
    let cases =
        [Hooked::AddsConstant, Hooked::Emits("com.microsoft:Gelu"), Hooked::Emits("abs"), Hooked::Forwards];
    assert_snapshot!(cases.map(show).join("\n"), @r#"
    backend `npu` adds the constant `scale` (f32[]), which the model's .params file does not hold
    backend `npu` emits `y_output` (com.microsoft:Gelu), which cannot be an MXNet operator
    0 null "x" []
    1 abs "y" [[0,0,0]] __backend__="npu"
    heads [[1,0,0]]
    0 null "x" []
    1 _copy "y" [[0,0,0]]
    heads [[1,0,0]]
    "#);
}

#[test]
fn operators_are_not_taken_for_those_of_onnx() {
    let mut nodes = vec![node("null", "x", &[]), node("Softmax", "y", &[0])];
    nodes[0]["attrs"] = json!({"__dtype__": "0", "__shape__": "(2, 3)"});
    nodes[1]["attrs"] = json!({"kernel": "(3L, 3L)"});
    let mut model = mxnet::from_bytes(symbol(nodes, &[1]).to_string().as_bytes()).unwrap();
    subgraft::infer::infer(&mut model);
    let softmax = model.graph().nodes().next().unwrap();
    assert_eq!(softmax.input(0).unwrap().ty().to_string(), "f32[2, 3]");
    assert_eq!(softmax.output(0).unwrap().ty(), &Type::Unknown);
    assert_eq!(softmax.attr("kernel").and_then(Attr::ints), Some(&[3, 3][..]));
    assert!(onnx::to_bytes(&model).unwrap_err().to_string().contains("MXNet"));
    let reparsed: subgraft::Model = model.to_string().parse().unwrap();
    assert_eq!(reparsed.dialect(), subgraft::graph::Dialect::Mxnet);
}

#[test]
fn a_long_chain_needs_no_stack() {
    let chain = (0..20_000).map(|index| node("exp", "n", &[index]));
    let original = symbol([node("null", "x", &[])].into_iter().chain(chain).collect(), &[20_000]);
    let result = rewrite(&original, Takes("exp")).unwrap();
    assert_eq!(items(&result["nodes"][1]["subgraphs"][0]["nodes"]).len(), 20_001);
}

#[test]
fn bad_files_name_their_fault() {
    let with = |key: &str, value: Value| {
        let mut symbol = symbol(vec![node("null", "x", &[]), node("exp", "y", &[0])], &[1]);
        symbol["nodes"][1][key] = value;
        symbol.to_string()
    };
    let nest = |body: Value, _| {
        symbol(vec![json!({"op": "f", "name": "", "inputs": [], "subgraphs": [body]})], &[0])
    };
    let files = [
        String::new(),
        r#"{"name": "npu"}"#.into(),
        with("inputs", json!([[2, 0]])),
        with("inputs", json!([[0]])),
        with("inputs", json!([[0, 1]])),
        with("inputs", json!([[1, 0]])),
        with("inputs", json!([[1, u32::MAX]])),
        with("control_deps", json!([7])),
        with("attrs", json!({"axis": 1})),
        with("op", json!("null")),
        with("op", json!("_CachedOp")),
        (0..=mxnet::MAX_NESTING).fold(symbol(vec![], &[]), nest).to_string(),
    ];
    assert_snapshot!(files.map(|file| mxnet::from_bytes(file.as_bytes()).unwrap_err().to_string()).join("\n"), @"
    it is not an MXNet symbol: EOF while parsing a value at line 1 column 0
    it is not an MXNet symbol: unknown field `name`, expected one of `nodes`, `arg_nodes`, `node_row_ptr`, `heads`, `attrs` at line 1 column 7
    node `y` (exp) refers to node 2, but there are only 2, counted from 0
    it is not an MXNet symbol: invalid length 1, expected an edge: [node, output] or [node, output, version] at line 1 column 135
    node `y` (exp) refers to output 1 of node `x` (null), a variable
    the graph has a cycle: `y` (exp) -> `y` (exp)
    an edge refers to output 4294967295 of node `y` (exp), which is too high
    node `y` (exp) refers to node 7, but there are only 2, counted from 0
    it is not an MXNet symbol: invalid type: integer `1`, expected a string at line 1 column 139
    node `y` (null) is a variable, but depends on other nodes
    node `y` (_CachedOp) has no body
    subgraphs lie more than 16 deep
    ");
}
