//! A graph of stages, from left to right. No edge passes behind a node.

use crate::text::{escaped, fitted, width};
use std::collections::HashMap;
use std::fmt::Write;

const NODE_HEIGHT: f64 = 40.0;
const NODE_GAP: f64 = 12.0;
/// The height that an edge takes where it passes a column.
const LANE: f64 = 7.0;
const COLUMN_GAP: f64 = 34.0;
const WIDEST_LABEL: f64 = 190.0;

#[derive(Clone, Debug, Default)]
pub struct Graph {
    pub nodes: Vec<GraphNode>,
    /// They form no cycle.
    pub edges: Vec<GraphEdge>,
}

#[derive(Clone, Debug, Default)]
pub struct GraphNode {
    pub name: String,
    /// A second line.
    pub detail: String,
    /// For the page's style sheet, which gives all the colours.
    pub class: String,
    /// The parts of a bar along its foot: each one's class and count.
    pub shares: Vec<(&'static str, usize)>,
}

#[derive(Clone, Copy, Debug)]
pub struct GraphEdge {
    pub from: usize,
    pub to: usize,
    pub is_dashed: bool,
}

/// A node, or the lane in which a node's edges pass a column.
#[derive(Default)]
struct Slot {
    column: usize,
    before: Vec<usize>,
    middle: f64,
}

struct Column {
    left: f64,
    width: f64,
}

impl Graph {
    fn columns(&self) -> Vec<usize> {
        let mut columns = vec![0_usize; self.nodes.len()];
        for _ in 0..self.nodes.len() {
            let before = columns.clone();
            self.edges
                .iter()
                .for_each(|edge| columns[edge.to] = columns[edge.to].max(columns[edge.from] + 1));
            if columns == before {
                break;
            }
        }
        // What needs nothing stands just before its first reader.
        for node in 0..self.nodes.len() {
            let readers = self.edges.iter().filter(|edge| edge.from == node).map(|edge| columns[edge.to]);
            if let (0, Some(first)) = (columns[node], readers.min()) {
                columns[node] = first.saturating_sub(1);
            }
        }
        columns
    }

    /// Adds the lanes to `slots`, and gives each edge's way through them.
    fn route(&self, slots: &mut Vec<Slot>) -> Vec<Vec<usize>> {
        let (mut lanes, mut ways) = (HashMap::new(), Vec::new());
        for edge in &self.edges {
            let mut way = vec![edge.from];
            for column in slots[edge.from].column + 1..slots[edge.to].column {
                let before = vec![way[way.len() - 1]];
                way.push(*lanes.entry((edge.from, column)).or_insert_with(|| {
                    slots.push(Slot { column, before, middle: 0.0 });
                    slots.len() - 1
                }));
            }
            slots[edge.to].before.push(way[way.len() - 1]);
            way.push(edge.to);
            ways.push(way);
        }
        ways
    }

    /// Puts each slot of a column as near as it can be to the middle of what it needs.
    fn stack(&self, slots: &mut [Slot], column: usize) {
        let wish = |slot: &Slot| {
            slot.before.iter().map(|before| slots[*before].middle / slot.before.len() as f64).sum::<f64>()
        };
        let members = slots.iter().enumerate().filter(|(_, slot)| slot.column == column);
        let mut wishes: Vec<(usize, f64)> = members.map(|(index, slot)| (index, wish(slot))).collect();
        wishes.sort_by(|a, b| a.1.total_cmp(&b.1));
        let (mut free, mut pushed) = (f64::MIN, 0.0);
        for &(index, wish) in &wishes {
            let half = if index < self.nodes.len() { NODE_HEIGHT + NODE_GAP } else { LANE } / 2.0;
            slots[index].middle = wish.max(free + half);
            free = slots[index].middle + half;
            pushed += (slots[index].middle - wish) / wishes.len() as f64;
        }
        wishes.iter().for_each(|(index, _)| slots[*index].middle -= pushed);
    }

    pub fn svg(&self) -> String {
        let mut slots: Vec<Slot> =
            self.columns().into_iter().map(|column| Slot { column, ..Slot::default() }).collect();
        let ways = self.route(&mut slots);
        let (mut columns, mut left) = (Vec::new(), 2.0);
        for column in 0..slots.iter().map(|slot| slot.column + 1).max().unwrap_or(0) {
            self.stack(&mut slots, column);
            let members = self.nodes.iter().zip(&slots).filter(|(_, slot)| slot.column == column);
            let labels = members.map(|(node, _)| width(&node.name, 12.0).max(width(&node.detail, 10.0)));
            let width = (labels.fold(40.0, f64::max).min(WIDEST_LABEL) + 22.0).round();
            columns.push(Column { left, width });
            left += width + COLUMN_GAP;
        }
        let top =
            slots.iter().map(|slot| slot.middle).reduce(f64::min).unwrap_or(0.0) - NODE_HEIGHT / 2.0 - 2.0;
        slots.iter_mut().for_each(|slot| slot.middle = (slot.middle - top).round());
        let height = slots.iter().map(|slot| slot.middle).fold(0.0, f64::max) + NODE_HEIGHT / 2.0 + 2.0;
        let width = (left - COLUMN_GAP + 2.0).max(0.0);
        let mut svg = format!(
            "<svg xmlns=\"http://www.w3.org/2000/svg\" class=\"graph\" width=\"{width}\" height=\"{height}\" \
             viewBox=\"0 0 {width} {height}\" role=\"img\" aria-label=\"The stages, each after those that it needs\">"
        );
        for (edge, way) in self.edges.iter().zip(ways) {
            let mut path = String::new();
            for pair in way.windows(2) {
                let (from, to) = (&slots[pair[0]], &slots[pair[1]]);
                let (start, end) = (columns[to.column].left - COLUMN_GAP, columns[to.column].left);
                let (bend, pen) = (start.midpoint(end), if path.is_empty() { 'M' } else { 'L' });
                let _ =
                    write!(path, "{pen}{start} {0}C{bend} {0} {bend} {1} {end} {1}", from.middle, to.middle);
            }
            let _ = write!(
                svg,
                "<path class=\"edge{}\" d=\"{path}\"/>",
                if edge.is_dashed { " after" } else { "" }
            );
        }
        svg.extend(
            self.nodes.iter().zip(&slots).map(|(node, slot)| node.svg(&columns[slot.column], slot.middle)),
        );
        svg + "</svg>"
    }
}

impl GraphNode {
    fn svg(&self, Column { left, width }: &Column, middle: f64) -> String {
        let (name, top) = (escaped(&self.name), middle - NODE_HEIGHT / 2.0);
        let mut svg = format!(
            "<g class=\"node {}\" data-name=\"{name}\" transform=\"translate({left} {top})\"><title>{name}</title>\
             <rect class=\"box\" width=\"{width}\" height=\"{NODE_HEIGHT}\" rx=\"7\"/>\
             <text x=\"11\" y=\"{}\" font-size=\"12\">{}</text>\
             <text class=\"detail\" x=\"11\" y=\"30\" font-size=\"10\">{}</text>",
            escaped(&self.class),
            if self.detail.is_empty() { 24 } else { 17 },
            escaped(&fitted(&self.name, 12.0, WIDEST_LABEL)),
            escaped(&fitted(&self.detail, 10.0, WIDEST_LABEL)),
        );
        let (total, mut x) = (self.shares.iter().map(|(_, count)| count).sum::<usize>(), 11.0);
        for (class, count) in self.shares.iter().filter(|(_, count)| *count > 0) {
            let length = (width - 22.0) * *count as f64 / total as f64;
            let _ = write!(
                svg,
                "<rect class=\"share {class}\" x=\"{x:.1}\" y=\"34\" width=\"{length:.1}\" height=\"2.5\"/>"
            );
            x += length;
        }
        svg + "</g>"
    }
}
