use rstar::{AABB, ParentNode, RTree, RTreeNode, RTreeObject};

use crate::point::Rect;

/// A fixed set of items, indexed by their boxes.
#[derive(Debug)]
pub(crate) struct Tree<T>(RTree<Leaf<T>>);

#[derive(Debug)]
struct Leaf<T>(Rect, T);

impl<T> RTreeObject for Leaf<T> {
    type Envelope = AABB<[f64; 2]>;

    fn envelope(&self) -> Self::Envelope {
        AABB::from_corners([self.0.west, self.0.south], [self.0.east, self.0.north])
    }
}

impl<T> Tree<T> {
    pub fn new(items: impl IntoIterator<Item = (Rect, T)>) -> Self {
        Self(RTree::bulk_load(items.into_iter().map(|(rect, item)| Leaf(rect, item)).collect()))
    }

    pub fn bounds(&self) -> Rect {
        if self.0.size() == 0 { Rect::EMPTY } else { bounds_of(self.0.root()) }
    }

    pub fn items(&self) -> impl Iterator<Item = &T> {
        self.0.iter().map(|leaf| &leaf.1)
    }

    pub fn heap_bytes(&self) -> usize {
        self.0.size() * size_of::<RTreeNode<Leaf<T>>>() * 3 / 2
    }

    /// Shows `visit` each item's box with the item, and each group's box with `None`. It opens the
    /// groups for which `visit` returns true.
    #[inline]
    pub fn walk<'a>(&'a self, mut visit: impl FnMut(&Rect, Option<&'a T>) -> bool) {
        walk(self.0.root(), &mut visit);
    }

    /// Calls `found` with each item whose box meets `area`.
    #[inline]
    pub fn search<'a>(&'a self, area: &Rect, mut found: impl FnMut(&'a T)) {
        self.walk(|rect, item| {
            let meets = rect.meets(area);
            if meets && let Some(item) = item {
                found(item);
            }
            meets
        });
    }
}

#[inline]
fn bounds_of<T>(node: &ParentNode<Leaf<T>>) -> Rect {
    let ([west, south], [east, north]) = (node.envelope().lower(), node.envelope().upper());
    Rect { west, south, east, north }
}

fn walk<'a, T>(node: &'a ParentNode<Leaf<T>>, visit: &mut impl FnMut(&Rect, Option<&'a T>) -> bool) {
    for child in node.children() {
        match child {
            RTreeNode::Leaf(Leaf(rect, item)) => {
                visit(rect, Some(item));
            }
            RTreeNode::Parent(group) => {
                if visit(&bounds_of(group), None) {
                    walk(group, visit);
                }
            }
        }
    }
}
