//! Which kustomization names which, so that bases can be counted without following every route to them.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};

use super::DEEPEST;

/// Its paths are resolved.
#[derive(Default)]
pub(super) struct Routes {
    named_by: HashMap<PathBuf, Vec<PathBuf>>,
    pub bases: HashSet<PathBuf>,
    pub has_repeats: bool,
}

impl Routes {
    /// Whether it is the first route to that base.
    pub fn add(&mut self, from: &Path, base: &Path) -> bool {
        self.named_by.entry(from.to_owned()).or_default().push(base.to_owned());
        let is_first = self.bases.insert(base.to_owned());
        self.has_repeats |= !is_first;
        is_first
    }

    /// The bases below `root`, once for each route. It may be too few where there is a cycle or they are too deep.
    pub fn count(&self, root: &Path) -> usize {
        self.count_below(root, 0, &mut HashMap::new())
    }

    fn count_below<'a>(
        &'a self,
        from: &'a Path,
        depth: usize,
        known: &mut HashMap<&'a Path, usize>,
    ) -> usize {
        if depth >= DEEPEST || known.contains_key(from) {
            return known.get(from).copied().unwrap_or_default();
        }
        known.insert(from, 0);
        let bases = self.named_by.get(from).into_iter().flatten();
        let count = bases.fold(0_usize, |count, base| {
            count.saturating_add(1).saturating_add(self.count_below(base, depth + 1, known))
        });
        known.insert(from, count);
        count
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_base_counts_once_for_each_route_and_a_cycle_ends() {
        for (edges, expected) in [("ab bc", 2), ("ab ac bd cd de", 6), ("ab ab bc", 4), ("ab bc cb", 3)] {
            let mut routes = Routes::default();
            for edge in edges.split(' ') {
                routes.add(Path::new(&edge[..1]), Path::new(&edge[1..]));
            }
            assert_eq!(routes.count(Path::new("a")), expected, "{edges}");
        }
    }
}
