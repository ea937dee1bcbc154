//! Builds a graph, or only checks that the same graph is being built again.

use std::sync::Arc;

use tapegrad_kernels::Dims;

use super::{Detail, Graph, Id, NO_ORIGIN, Node, Op, Reindex, Site};
use crate::tensor::shape::{Key, checked_count, same};

/// The shape of a new node.
pub(crate) enum ShapeOf {
    Node(Id),
    New(Dims),
}

/// How much of each of a graph's lists has been recorded.
#[derive(Clone, Copy, Default)]
struct Cursor {
    nodes: usize,
    links: usize,
    views: usize,
}

#[derive(Default)]
pub(crate) struct Recorder {
    /// An earlier graph that everything so far has matched.
    followed: Option<Arc<Graph>>,
    /// What has been recorded, once nothing is followed.
    own: Graph,
    cursor: Cursor,
    /// The node whose rule is being recorded.
    pub origin: Option<Id>,
    /// The node that is being recorded again for a batch. New ones take its site and origin.
    pub model: Option<Id>,
}

impl Recorder {
    /// A recorder that goes on from the end of `graph`.
    pub fn after(graph: Graph) -> Self {
        let (nodes, links, views) = (graph.nodes.len(), graph.links.len(), graph.views.len());
        Self { own: graph, cursor: Cursor { nodes, links, views }, ..Self::default() }
    }

    /// Holds every recorded node, and perhaps more of a followed graph.
    #[inline]
    pub fn graph(&self) -> &Graph {
        self.followed.as_deref().unwrap_or(&self.own)
    }

    #[inline]
    pub fn len(&self) -> usize {
        self.cursor.nodes
    }

    /// The number that the next `Reindex` will have.
    pub fn next_view(&self) -> u32 {
        self.cursor.views as u32
    }

    /// Forgets every node and expects `graph` to be recorded next.
    #[inline]
    pub fn restart(&mut self, graph: Option<&Arc<Graph>>) {
        (self.cursor, self.origin, self.model) = (Cursor::default(), None, None);
        if !graph.is_some_and(|graph| self.follows(graph)) {
            self.followed = graph.cloned();
            self.own.nodes.clear();
            self.own.details.clear();
            self.own.links.clear();
            self.own.views.clear();
            self.own.shapes.truncate(1);
        }
    }

    #[inline]
    fn follows(&self, graph: &Arc<Graph>) -> bool {
        self.followed.as_ref().is_some_and(|followed| Arc::ptr_eq(followed, graph))
    }

    /// Whether `graph` starts with exactly what has been recorded.
    #[inline]
    pub fn is_start_of(&self, graph: &Arc<Graph>) -> bool {
        let (own, Cursor { nodes, links, views }) = (self.graph(), self.cursor);
        let alike =
            |id: Id| own.shape(id) == graph.shape(id) && same_site(own.site(id), graph.site(id));
        self.follows(graph)
            || (graph.nodes.starts_with(&own.nodes[..nodes])
                && graph.links.starts_with(&own.links[..links])
                && graph.views.starts_with(&own.views[..views])
                && (0..nodes as Id).all(alike))
    }

    /// The recorded graph, to keep.
    pub fn finish(&mut self) -> Arc<Graph> {
        self.stop_following();
        Arc::clone(self.followed.insert(Arc::new(std::mem::take(&mut self.own))))
    }

    /// Takes a copy of what has matched so far.
    fn stop_following(&mut self) {
        let Some(graph) = self.followed.take() else { return };
        let Cursor { nodes, links, views } = self.cursor;
        let last_shape = graph.details[..nodes].iter().map(|detail| detail.shape as usize).max();
        self.own.nodes.extend_from_slice(&graph.nodes[..nodes]);
        self.own.details.extend_from_slice(&graph.details[..nodes]);
        self.own.links.extend_from_slice(&graph.links[..links]);
        self.own.views.extend_from_slice(&graph.views[..views]);
        self.own.shapes.extend_from_slice(&graph.shapes[1..=last_shape.unwrap_or(0)]);
    }

    /// The followed graph, if `node` from `site` comes next in it.
    #[inline(always)]
    fn expecting(&self, node: Node, site: Site) -> Option<&Graph> {
        let (graph, next) = (self.followed.as_deref()?, self.cursor.nodes);
        let matches = graph.nodes.get(next)?.is(node)
            && (same_site(graph.details[next].site, site) || self.origin.or(self.model).is_some());
        matches.then_some(graph)
    }

    #[inline]
    fn advance(&mut self) -> Id {
        self.cursor.nodes += 1;
        self.cursor.nodes as Id - 1
    }

    /// Records a node that follows from its inputs alone, if it is the one expected next.
    #[inline(always)]
    pub fn replay(&mut self, node: Node, site: Site) -> Option<Id> {
        self.expecting(node, site)?;
        Some(self.advance())
    }

    /// Records a node whose shape follows from its inputs. A replay skips `shape` and its checks,
    /// which passed before on the same shapes.
    #[inline(always)]
    pub fn derive(
        &mut self,
        node: Node,
        site: Site,
        shape: impl FnOnce(&Graph) -> Result<ShapeOf, String>,
    ) -> Result<Id, String> {
        if self.expecting(node, site).is_none() {
            let shape = shape(self.graph())?;
            self.append(node.op, node.args, site, shape)?;
        }
        Ok(self.advance())
    }

    /// Records a leaf whose shape has the given key.
    #[inline(always)]
    pub fn leaf(&mut self, op: Op, key: Key, shape: &Dims, site: Site) -> Result<Id, String> {
        let node = Node::holding(op, key.0);
        let expected = match self.expecting(node, site) {
            Some(graph) => key != Key::VAGUE || same(graph.shape(self.len() as Id), shape),
            None => false,
        };
        if !expected {
            self.append_leaf(node, shape, site)?;
        }
        Ok(self.advance())
    }

    #[cold]
    fn append_leaf(&mut self, node: Node, shape: &[usize], site: Site) -> Result<(), String> {
        self.append(node.op, node.args, site, ShapeOf::New(Dims::from(shape)))
    }

    /// The next node, if its inputs go in the links.
    #[inline(always)]
    fn linked(&self, op: Op, inputs: &[Id]) -> Node {
        Node { op, args: [self.cursor.links as u32, (self.cursor.links + inputs.len()) as u32] }
    }

    /// Records a node that states its shape and keeps its inputs in the links.
    #[inline(always)]
    pub fn declare(
        &mut self,
        op: Op,
        inputs: &[Id],
        views: &[Reindex],
        shape: &[usize],
        site: Site,
    ) -> Result<Id, String> {
        let Cursor { nodes, links, views: first_view } = self.cursor;
        let node = self.linked(op, inputs);
        let expected = match self.expecting(node, site) {
            Some(graph) => {
                same(graph.shape(nodes as Id), shape)
                    && (inputs.is_empty()
                        || inputs.iter().zip(&graph.links[links..]).all(|(a, b)| a == b))
                    && (views.is_empty() || graph.views[first_view..].starts_with(views))
            }
            None => false,
        };
        if !expected {
            self.append_declared(op, inputs, views, shape, site)?;
        }
        self.cursor.links += inputs.len();
        self.cursor.views += views.len();
        Ok(self.advance())
    }

    #[inline(never)]
    fn append_declared(
        &mut self,
        op: Op,
        inputs: &[Id],
        views: &[Reindex],
        shape: &[usize],
        site: Site,
    ) -> Result<(), String> {
        let node = self.linked(op, inputs);
        let shape = match inputs.first() {
            Some(&first) if same(self.graph().shape(first), shape) => ShapeOf::Node(first),
            _ => ShapeOf::New(Dims::from(shape)),
        };
        self.append(op, node.args, site, shape)?;
        self.own.links.extend_from_slice(inputs);
        self.own.views.extend_from_slice(views);
        Ok(())
    }

    fn append(&mut self, op: Op, args: [u32; 2], site: Site, shape: ShapeOf) -> Result<(), String> {
        if self.cursor.nodes.max(self.cursor.links) >= i32::MAX as usize {
            return Err("the tape is full, at 2³¹ nodes".to_owned());
        }
        if self.followed.is_some() {
            self.stop_following();
        }
        let graph = &mut self.own;
        let shape = match shape {
            ShapeOf::Node(id) => graph.details[id as usize].shape,
            ShapeOf::New(shape) if shape.is_empty() => 0,
            ShapeOf::New(shape) => {
                checked_count(&shape)?;
                graph.shapes.push(shape);
                graph.shapes.len() as u32 - 1
            }
        };
        let site = self.origin.or(self.model).map_or(site, |cause| graph.site(cause));
        let origin = self.origin.or_else(|| graph.origin(self.model?));
        graph.details.push(Detail { site, shape, origin: origin.unwrap_or(NO_ORIGIN) });
        graph.nodes.push(Node { op, args });
        Ok(())
    }
}

/// Inlining can give one line several addresses, so unequal addresses prove nothing.
#[inline]
fn same_site(a: Site, b: Site) -> bool {
    let same_file = || std::ptr::eq(a.file(), b.file()) || a.file() == b.file();
    std::ptr::eq(a, b) || (a.line() == b.line() && a.column() == b.column() && same_file())
}
