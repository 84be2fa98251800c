//! Walking trees, and cutting new ones from them.

use crate::layout::lock;
use crate::tree::climb;
use crate::{Entry, Error, Kind, Node, Result, Store, Tree};
use foldhash::HashSet;
use std::sync::Arc;

/// How deep folders may nest, which also ends a loop of links.
pub(crate) const DEPTH: usize = 200;

impl Store {
    /// Names a tree and holds it in memory. [`Store::keep`] stores it.
    pub fn plant(&self, tree: Tree) -> Node {
        let node = Node::of(Kind::Tree, &tree.encode());
        lock(&self.trees).entry(node.digest).or_insert_with(|| Arc::new(tree));
        node
    }

    pub fn tree(&self, node: &Node) -> Result<Arc<Tree>> {
        if let Some(tree) = lock(&self.trees).get(&node.digest) {
            return Ok(tree.clone());
        }
        let tree = Tree::decode(&self.read(node)?);
        let tree = Arc::new(tree.ok_or_else(|| Error::damaged(self.object_path(node), "it is not a tree"))?);
        lock(&self.trees).insert(node.digest, tree.clone());
        Ok(tree)
    }

    /// Every file and link under `node` with its path, sorted. A file alone has the empty path.
    pub fn list(&self, node: &Node) -> Result<Vec<(String, Entry)>> {
        let (mut found, mut ahead) = (Vec::new(), vec![(String::new(), Entry::Node(*node))]);
        while let Some((path, entry)) = ahead.pop() {
            match entry {
                Entry::Node(node) if node.is_tree() => {
                    let tree = self.tree(&node)?;
                    ahead.extend(tree.0.iter().rev().map(|(name, entry)| (join(&path, name), entry.clone())));
                }
                _ => found.push((path, entry)),
            }
        }
        Ok(found)
    }

    /// Adds `node` and all beneath it to `seen`. A tree that is absent counts, without its entries.
    pub fn closure(&self, node: &Node, seen: &mut HashSet<Node>) -> Result<()> {
        let mut ahead = vec![*node];
        while let Some(node) = ahead.pop() {
            if seen.insert(node) && node.is_tree() {
                match self.tree(&node) {
                    Ok(tree) => ahead.extend(nodes(&tree)),
                    Err(Error::Absent(_)) => {}
                    Err(other) => return Err(other),
                }
            }
        }
        Ok(())
    }

    /// Whether `node` and all beneath it are here.
    pub fn has_whole(&self, node: &Node) -> Result<bool> {
        if !node.is_tree() {
            return self.has(node);
        }
        let mut seen = HashSet::default();
        self.closure(node, &mut seen)?;
        seen.iter().try_fold(true, |all, node| Ok((self.has(node)? || self.is_withheld(node)) && all))
    }

    /// What lies at `path` under `root`. Links that leave that part become what they lead to.
    pub fn part(&self, root: &Node, path: &str) -> Result<Option<Node>> {
        let Some(trail) = self.follow(vec![*root], path, 0)? else { return Ok(None) };
        self.detach(&trail, 0, 0).map(Some)
    }

    /// Extends a trail of nodes, which starts at the root, along `path`.
    fn follow(&self, mut trail: Vec<Node>, path: &str, hops: usize) -> Result<Option<Vec<Node>>> {
        for step in path.split('/').filter(|step| !matches!(*step, "" | ".")) {
            let Some(here) = trail.last().filter(|node| node.is_tree() && hops < 8) else { return Ok(None) };
            match self.tree(here)?.0.get(step) {
                _ if step == ".." && trail.len() > 1 => drop(trail.pop()),
                Some(Entry::Node(node)) => trail.push(*node),
                Some(Entry::Link(target)) => match self.follow(trail, target, hops + 1)? {
                    Some(further) => trail = further,
                    None => return Ok(None),
                },
                None => return Ok(None),
            }
        }
        Ok(Some(trail))
    }

    /// The trail's end, which lies `depth` folders inside the part, with no link out of the part.
    fn detach(&self, trail: &[Node], depth: usize, nesting: usize) -> Result<Node> {
        let node = trail[trail.len() - 1];
        if !node.is_tree() {
            return Ok(node);
        }
        let mut tree = Tree::clone(&*self.tree(&node)?);
        for (name, entry) in &mut tree.0 {
            if nesting > DEPTH {
                return Err(Error::unusable(name, "the symbolic links here form a loop; remove one"));
            }
            let detached = match entry {
                Entry::Node(child) if child.is_tree() => {
                    self.detach(&[trail, &[*child]].concat(), depth + 1, nesting + 1)?
                }
                Entry::Link(target) if climb(target).is_none_or(|ups| ups > depth) => {
                    let end = self.follow(trail.to_vec(), target, 0)?;
                    let broken =
                        || Error::unusable(name, format!("this link leads to {target}, which is not there"));
                    self.detach(&end.ok_or_else(broken)?, 0, nesting + 1)?
                }
                _ => continue,
            };
            *entry = Entry::Node(detached);
        }
        Ok(self.plant(tree))
    }

    /// `node` less the paths that `skips` picks, and less the folders which that empties.
    /// `skips` is given each path, and whether it is a folder.
    pub fn filter(&self, node: &Node, skips: &dyn Fn(&str, bool) -> bool) -> Result<Node> {
        if !node.is_tree() {
            return Ok(*node);
        }
        Ok(self.filter_at(node, "", skips)?.unwrap_or_else(|| self.plant(Tree::default())))
    }

    fn filter_at(&self, node: &Node, path: &str, skips: &dyn Fn(&str, bool) -> bool) -> Result<Option<Node>> {
        let (tree, mut kept) = (self.tree(node)?, Tree::default());
        for (name, entry) in &tree.0 {
            let path = join(path, name);
            let entry = match entry {
                _ if skips(&path, matches!(entry, Entry::Node(node) if node.is_tree())) => None,
                Entry::Node(node) if node.is_tree() => self.filter_at(node, &path, skips)?.map(Entry::Node),
                other => Some(other.clone()),
            };
            kept.0.extend(entry.map(|entry| (name.clone(), entry)));
        }
        Ok((tree.0.is_empty() || !kept.0.is_empty()).then(|| self.plant(kept)))
    }
}

pub(crate) fn nodes(tree: &Tree) -> impl Iterator<Item = Node> {
    tree.0.values().filter_map(|entry| if let Entry::Node(node) = entry { Some(*node) } else { None })
}

pub(crate) fn join(path: &str, name: &str) -> String {
    if path.is_empty() { name.to_owned() } else { [path, name].join("/") }
}
