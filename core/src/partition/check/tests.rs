//! The check rejects each way in which a pass could go wrong.

use super::*;
use crate::graph::{ElemType, NewFusion, NewNode, Op, Type};

const GRAPH: &str = "g (f32[2] x) => (y) <f32[2] w = {1, 2}> {
    a = Add(x, w) b = Neg(a) c = Abs(b) d = Sin(c) unread = Cos(x) y = Mul(d, a)
}";

/// What a pass does to [`GRAPH`], by the names of results. Each test spoils one part.
struct Edit {
    members: &'static str,
    inputs: &'static str,
    outputs: &'static str,
    /// The results of the fused node.
    wired: &'static str,
    /// `F` is the fused node.
    schedule: &'static str,
    afterward: fn(&mut Graph, &mut Fused),
}

const SOUND: Edit = Edit {
    members: "b c",
    inputs: "a",
    outputs: "c",
    wired: "c",
    schedule: "a F d unread y",
    afterward: |_, _| {},
};

fn value(graph: &Graph, name: &str) -> ValueId {
    graph.all_values().find(|value| value.name() == name).unwrap().id()
}

fn node(graph: &Graph, name: &str) -> NodeId {
    graph.all_nodes().find(|node| node.label() == name).unwrap().id()
}

/// Schedules a new node that copies `x` to a value of type `ty`.
fn add_identity(graph: &mut Graph, ty: Type) -> NodeId {
    let slots = [[Some(value(graph, "x"))], [Some(graph.add_value("new", ty))]];
    let identity = graph.add_node(NewNode::new(&Op::new("", "Identity"), &slots[0], &slots[1]), &[]);
    graph.schedule_last(identity);
    identity
}

fn check_after(edit: Edit) -> Result<(), String> {
    let mut graph: Graph = GRAPH.parse().unwrap();
    let before = Baseline::of(&graph);
    let values = |names: &str| Vec::from_iter(names.split_whitespace().map(|name| value(&graph, name)));
    let slots = |names| Vec::from_iter(values(names).into_iter().map(Some));
    let [inputs, outputs] = [edit.inputs, edit.outputs].map(values);
    let [operands, results] = [edit.inputs, edit.wired].map(slots);
    let members = Vec::from_iter(edit.members.split(' ').map(|name| node(&graph, name)));

    let fusion =
        NewFusion { backend: 0, members: &members, inputs: &inputs, outputs: &outputs, is_call: true };
    let call = graph.add_fused(NewNode::new(&Op::new("npu", "f"), &operands, &results).named("F"), fusion);
    graph.set_schedule(edit.schedule.split(' ').map(|name| node(&graph, name)).collect());
    let mut fused = Fused { nodes: vec![call], forwards: Vec::new(), refused: Vec::new() };
    (edit.afterward)(&mut graph, &mut fused);
    check(&graph, &before, &[], &fused)
}

#[test]
fn each_corruption_is_named() {
    assert_eq!(check_after(SOUND), Ok(()));
    let corruptions = [
        Edit { schedule: "a F d y", ..SOUND },
        Edit { schedule: "a d unread y", ..SOUND },
        Edit { schedule: "a b F d unread y", ..SOUND },
        Edit { schedule: "a d F unread y", ..SOUND },
        Edit { members: "c b", ..SOUND },
        Edit {
            members: "b d",
            inputs: "a c",
            outputs: "b d",
            wired: "b d",
            schedule: "a F c unread y",
            ..SOUND
        },
        Edit { inputs: "", ..SOUND },
        Edit { inputs: "a a", ..SOUND },
        Edit { inputs: "a x", ..SOUND },
        Edit { inputs: "a b", ..SOUND },
        Edit { outputs: "", ..SOUND },
        Edit { outputs: "c c", ..SOUND },
        Edit { outputs: "c a", ..SOUND },
        Edit { outputs: "b c", wired: "b c", ..SOUND },
        Edit { members: "a b c", inputs: "x w", wired: "a c", schedule: "F d unread y", ..SOUND },
        Edit { wired: "b", ..SOUND },
        Edit { wired: "c a", ..SOUND },
        Edit { afterward: |graph, _| graph.retain_initializers(|_| false), ..SOUND },
        Edit { afterward: |graph, _| graph.outputs_mut()[0] = value(graph, "d"), ..SOUND },
        Edit { afterward: |graph, _| _ = add_identity(graph, Type::Unknown), ..SOUND },
        Edit {
            afterward: |graph, fused| {
                fused.forwards.push(add_identity(graph, Type::tensor(ElemType::I64, [2])))
            },
            ..SOUND
        },
    ];
    insta::assert_snapshot!(corruptions.map(|edit| check_after(edit).unwrap_err()).join("\n"));
}
