//! Entries by id.

/// Entries of one kind, in the order of their ids. Ids have gaps; positions do not.
#[derive(Clone, Debug)]
pub struct Table<T> {
    ids: Vec<u32>,
    entries: Vec<T>,
    /// For each 64 ids, a bit for each that is there and how many lower ones are.
    ranks: Vec<(u64, usize)>,
}

impl<T> Default for Table<T> {
    fn default() -> Self {
        Self {
            ids: Vec::new(),
            entries: Vec::new(),
            ranks: Vec::new(),
        }
    }
}

impl<T> Table<T> {
    /// The entry with this id.
    #[inline]
    pub fn get(&self, id: u32) -> Option<&T> {
        self.entries.get(self.position(id)?)
    }

    /// Where the entry with this id is in [`Table::values`], for keeping figures in a vector.
    #[inline]
    pub fn position(&self, id: u32) -> Option<usize> {
        let ((bits, lower), bit) = (self.ranks.get(id as usize / 64)?, 1 << (id % 64));
        (bits & bit != 0).then(|| lower + (bits & (bit - 1)).count_ones() as usize)
    }

    /// Ids with their entries.
    pub fn iter(&self) -> impl DoubleEndedIterator<Item = (u32, &T)> + ExactSizeIterator {
        self.ids.iter().copied().zip(&self.entries)
    }

    /// The ids, rising.
    pub fn ids(&self) -> &[u32] {
        &self.ids
    }

    /// The entries, by position.
    pub fn values(&self) -> &[T] {
        &self.entries
    }

    /// How many entries there are.
    pub fn len(&self) -> usize {
        self.ids.len()
    }

    /// Whether there is no entry.
    pub fn is_empty(&self) -> bool {
        self.ids.is_empty()
    }

    /// Adds an entry with an id of 24 bits, unless that is not the highest so far.
    pub(crate) fn push(&mut self, id: u32, entry: T) {
        if id > self.ids.last().copied().unwrap_or(0) {
            self.ranks.resize(id as usize / 64 + 1, (0, self.ids.len()));
            self.ranks[id as usize / 64].0 |= 1 << (id % 64);
            self.ids.push(id);
            self.entries.push(entry);
        }
    }

    /// Adds or replaces entries, which are given in the order of their ids.
    pub(crate) fn merge(&mut self, new: Vec<(u32, T)>) {
        if new.is_empty() {
            return;
        }
        let Self { ids, entries, .. } = std::mem::take(self);
        let mut old = ids.into_iter().zip(entries).peekable();
        for (id, entry) in new {
            while let Some((lower, entry)) = old.next_if(|&(lower, _)| lower < id) {
                self.push(lower, entry);
            }
            self.push(id, entry);
        }
        old.for_each(|(id, entry)| self.push(id, entry));
    }

    pub(crate) fn values_mut(&mut self) -> impl Iterator<Item = &mut T> {
        self.entries.iter_mut()
    }

    pub(crate) fn get_mut(&mut self, id: u32) -> Option<&mut T> {
        let position = self.position(id)?;
        self.entries.get_mut(position)
    }
}
