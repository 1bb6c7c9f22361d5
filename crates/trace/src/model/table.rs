//! Entries by id.

/// Entries of one kind, in the order of their ids. Ids have gaps; positions do not.
#[derive(Clone, Debug)]
pub struct Table<T> {
    ids: Vec<u32>,
    entries: Vec<T>,
}

impl<T> Default for Table<T> {
    fn default() -> Self {
        Self {
            ids: Vec::new(),
            entries: Vec::new(),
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
        let without_gaps = (id as usize).checked_sub(1)?;
        if self.ids.get(without_gaps) == Some(&id) {
            return Some(without_gaps);
        }
        self.ids.binary_search(&id).ok()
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

    /// Adds an entry, unless its id is not the highest so far.
    pub(crate) fn push(&mut self, id: u32, entry: T) {
        if id > self.ids.last().copied().unwrap_or(0) {
            self.ids.push(id);
            self.entries.push(entry);
        }
    }

    pub(crate) fn get_mut(&mut self, id: u32) -> Option<&mut T> {
        let position = self.position(id)?;
        self.entries.get_mut(position)
    }
}
