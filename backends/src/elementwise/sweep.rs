//! Operations of one length, as steps that each work on a tile.
//!
//! A sweep sees its positions as rows of one width. A tile is some of the rows and some of the columns, chosen so
//! that in most tensors it is a block with even strides. Any other tensor is copied through a register.

use hashbrown::HashMap;

use super::flow::{Action, Operation, Tensor, TensorId, View};
use super::function::Function;
use super::layout::{Axis, Layout};

/// The elements in a cache line.
pub(super) const LINE: usize = 16;
/// The elements in a tile, unless a row that is reduced has more. A few tiles fit in the first-level cache.
const TILE: usize = 2048;
/// A tensor does not get to make rows shorter than this, or tiles smaller than that.
const SHORTEST_ROW: usize = 8;
const SMALLEST_TILE: usize = 192;
/// The work, in additions, that a thread takes at a time.
const SHARE: usize = 1 << 17;

pub(super) struct Sweep {
    pub(super) steps: Vec<Step>,
    pub(super) grid: Grid,
    /// The first tensor that it reads in order and the last that it writes, to be fetched ahead of time.
    pub(super) streams: Option<[Place; 2]>,
    /// The room that one thread's registers take.
    pub(super) registers_len: usize,
    /// The tiles that a thread takes at a time.
    pub(super) share: usize,
}

#[derive(Clone, Copy)]
pub(super) struct Grid {
    pub(super) width: usize,
    /// Rows come in pages of this many, and no tile crosses from one page to the next.
    pub(super) page_rows: usize,
    pub(super) pages: usize,
    pub(super) tile_rows: usize,
    pub(super) tile_columns: usize,
}

pub(super) struct Step {
    pub(super) action: Action,
    /// Except in a copy, the first is dense along the direction of the work, and the second is dense or repeats.
    pub(super) operands: [Place; 2],
    pub(super) result: Place,
}

#[derive(Clone)]
pub(super) enum Place {
    /// Room for a tile, or for an element of each of its rows. `at` is an offset among the registers, or the
    /// register's number until they are allocated.
    Register { at: usize, per_row: bool },
    /// Memory in which each tile is a block. `rows` locates the start of a row.
    Block { buffer: usize, rows: Layout, row_stride: isize, column_stride: isize },
    /// Any other memory. It is only copied, to or from a register.
    Scattered { buffer: usize, layout: Layout },
}

impl Sweep {
    /// `operations` has the last first.
    pub(super) fn new(
        len: usize,
        row_width: Option<usize>,
        operations: &[Operation],
        tensors: &[Tensor],
    ) -> Self {
        let views =
            operations.iter().flat_map(|operation| operation.operands.iter().chain([&operation.result]));
        let uneven = Vec::from_iter(views.map(|view| &view.layout).filter(|layout| layout.axes.len() > 1));
        let grid = Grid::new(len, row_width, &uneven);
        let mut builder = Builder { grid, tensors, steps: Vec::new(), staged: HashMap::new() };
        for operation in operations.iter().rev() {
            builder.add(operation);
        }
        let mut steps = builder.steps;
        let registers_len = allocate_registers(&mut steps, grid);
        let cost = |step: &Step| match step.action {
            Action::Map(function) => function.cost(),
            Action::MapRows(_) | Action::Reduce(_) => 1,
        };
        let tile_cost =
            steps.iter().map(cost).sum::<usize>().saturating_mul(grid.tile_rows * grid.tile_columns);
        let is_stream = |place: &&Place| matches!(place, Place::Block { rows, row_stride, column_stride: 1, .. } if rows.axes.len() <= 1 && *row_stride == grid.width as isize);
        let read = steps.iter().flat_map(|step| &step.operands).find(is_stream);
        let written = steps.iter().map(|step| &step.result).rfind(is_stream);
        let streams =
            read.or(written).zip(written.or(read)).map(|(read, written)| [read.clone(), written.clone()]);
        Self { steps, grid, streams, registers_len, share: SHARE.div_ceil(tile_cost) }
    }
}

impl Grid {
    fn new(len: usize, row_width: Option<usize>, layouts: &[&Layout]) -> Self {
        let runs = layouts.iter().map(|layout| layout.axes[0].len);
        let width = row_width.or(runs.filter(|&run| run >= SHORTEST_ROW).min()).unwrap_or(len);
        let rows = len / width;
        let even_rows = |layout: &&Layout| match &layout.split(&[rows, width])?[..] {
            [rows, columns] if columns.len() <= 1 => Some(rows.first()?.len),
            _ => None,
        };
        let page_rows =
            layouts.iter().filter_map(even_rows).filter(|rows| rows * width >= SMALLEST_TILE).min();
        let page_rows = page_rows.unwrap_or(rows);

        // A transposed tensor has its cache lines across the rows.
        let is_transposed = layouts.iter().any(|layout| {
            let (across, down) = (layout.axes[0].stride, layout.axes[1].stride);
            (1..across.min(LINE as isize)).contains(&down)
        });
        let least_rows = if is_transposed { LINE } else { 1 };
        let tile_columns = row_width.unwrap_or(width.min(TILE / least_rows));
        let tile_rows = (TILE / tile_columns).next_multiple_of(least_rows).max(least_rows).min(page_rows);
        Self { width, page_rows, pages: rows / page_rows, tile_rows, tile_columns }
    }
}

struct Builder<'a> {
    grid: Grid,
    tensors: &'a [Tensor],
    steps: Vec<Step>,
    /// The registers that operands were copied to, for maps of whole tiles and for maps of rows.
    staged: HashMap<(&'a View, bool), Place>,
}

impl<'a> Builder<'a> {
    fn add(&mut self, Operation { action, operands: [x, y], result }: &'a Operation) {
        let result = self.place(result);
        let per_row = matches!(action, Action::MapRows(_));
        let stride = |view| self.place(view).stride(per_row);
        let operands = match *action {
            Action::Map(Function::Copy) | Action::MapRows(Function::Copy) => {
                let from = self.place(x);
                let is_direct = matches!(
                    (&from, &result),
                    (Place::Register { per_row: false, .. }, _)
                        | (
                            Place::Register { .. } | Place::Block { .. },
                            Place::Register { .. } | Place::Block { .. }
                        )
                );
                let from = if is_direct { from } else { self.stage(x, per_row) };
                [from.clone(), from]
            }
            Action::Map(Function::Add | Function::Mul) | Action::MapRows(Function::Add | Function::Mul)
                if stride(x) == Some(0) =>
            {
                [self.operand(y, per_row, &[1]), self.operand(x, per_row, &[0])]
            }
            _ => [self.operand(x, per_row, &[1]), self.operand(y, per_row, &[0, 1])],
        };
        self.steps.push(Step { action: *action, operands, result });
    }

    /// Where to read `view` with one of `strides`.
    fn operand(&mut self, view: &'a View, per_row: bool, strides: &[isize]) -> Place {
        let place = self.place(view);
        let is_usable = place.stride(per_row).is_some_and(|stride| strides.contains(&stride));
        if is_usable { place } else { self.stage(view, per_row) }
    }

    /// A register that holds a copy of `view`.
    fn stage(&mut self, view: &'a View, per_row: bool) -> Place {
        let from = self.place(view);
        let at = self.tensors.len() + self.staged.len();
        let register = self.staged.entry((view, per_row)).or_insert_with(|| {
            let action = if per_row { Action::MapRows(Function::Copy) } else { Action::Map(Function::Copy) };
            let result = Place::Register { at, per_row };
            self.steps.push(Step { action, operands: [from.clone(), from], result: result.clone() });
            result
        });
        register.clone()
    }

    fn place(&self, &View { tensor, ref layout }: &View) -> Place {
        let Some((buffer, home)) = self.tensors[tensor].home else {
            return Place::Register { at: tensor, per_row: self.tensors[tensor].row_width.is_some() };
        };
        let Grid { pages, page_rows, width, .. } = self.grid;
        let offset = layout.offset + home as isize;
        let stride = |axes: &[Axis]| axes.first().map_or(1, |axis| axis.stride);
        match layout.split(&[pages, page_rows, width]) {
            Some(groups) if groups[1].len() <= 1 && groups[2].len() <= 1 => Place::Block {
                buffer,
                rows: Layout::join(offset, &groups[..2]),
                row_stride: stride(&groups[1]),
                column_stride: stride(&groups[2]),
            },
            _ => Place::Scattered { buffer, layout: Layout { offset, axes: layout.axes.clone() } },
        }
    }
}

impl Place {
    /// The distance between the elements that a step takes in turn: those of a row, or one of each row.
    fn stride(&self, across_rows: bool) -> Option<isize> {
        match *self {
            Self::Register { per_row, .. } => Some((across_rows || !per_row).into()),
            Self::Block { row_stride, .. } if across_rows => Some(row_stride),
            Self::Block { column_stride, .. } => Some(column_stride),
            Self::Scattered { .. } => None,
        }
    }
}

/// Turns the numbers of registers into offsets, and returns the room that they take. This is linear-scan allocation,
/// backward: a register is taken at its last use, and is free again before the step that writes it.
fn allocate_registers(steps: &mut [Step], grid: Grid) -> usize {
    let mut offsets = HashMap::<TensorId, usize>::new();
    // The two sizes are kept apart, since a step may overwrite its operand only element for element.
    let mut free = [Vec::new(), Vec::new()];
    let mut end = 0usize;
    for Step { operands, result, .. } in steps.iter_mut().rev() {
        if let Place::Register { at, per_row } = result {
            *at = offsets[at];
            free[usize::from(*per_row)].push(*at);
        }
        for operand in operands {
            let Place::Register { at, per_row } = operand else { continue };
            *at = *offsets.entry(*at).or_insert_with(|| {
                free[usize::from(*per_row)].pop().unwrap_or_else(|| {
                    let len = grid.tile_rows * if *per_row { 1 } else { grid.tile_columns };
                    let offset = end;
                    // A line more keeps registers from competing for the same cache sets.
                    end = end.saturating_add(len.next_multiple_of(LINE) + LINE);
                    offset
                })
            });
        }
    }
    end
}
