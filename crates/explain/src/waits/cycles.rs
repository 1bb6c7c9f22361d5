//! Finding work that waits for itself.

use super::{Process, Subject};

impl Process<'_> {
    /// Cycles that share no node, each in the order of waiting. An OR barrier with a way out is
    /// in none.
    pub fn cycles(&self) -> Vec<Vec<usize>> {
        let doomed = self.doomed(true);
        let mut visited = vec![false; self.nodes.len()];
        let mut cycles = Vec::new();
        for start in (0..self.nodes.len()).filter(|&node| doomed[node]) {
            let (mut path, mut node) = (Vec::new(), Some(start));
            while let Some(here) = node.filter(|&here| !visited[here]) {
                visited[here] = true;
                path.push(here);
                node = self.nodes[here]
                    .on
                    .iter()
                    .copied()
                    .find(|&next| doomed[next]);
            }
            if let Some(entry) = path.iter().position(|&here| Some(here) == node) {
                cycles.push(path.split_off(entry));
            }
        }
        cycles
    }

    /// Which nodes could not end even if all running work did, with or without the host setting
    /// the signals that nothing else will.
    pub(super) fn doomed(&self, with_host: bool) -> Vec<bool> {
        let needs = |wait: &super::Wait| match wait.on.len() {
            0 => usize::from(!with_host && matches!(wait.subject, Subject::Signal(_))),
            _ if wait.any => 1,
            all => all,
        };
        let mut needed: Vec<usize> = self.nodes.iter().map(needs).collect();
        let mut ended: Vec<usize> = (0..needed.len())
            .filter(|&node| needed[node] == 0)
            .collect();
        while let Some(node) = ended.pop() {
            for &waiter in &self.nodes[node].waiters {
                if needed[waiter] == 1 {
                    ended.push(waiter);
                }
                needed[waiter] = needed[waiter].saturating_sub(1);
            }
        }
        needed.into_iter().map(|needed| needed > 0).collect()
    }
}
