//! Variables as text or numbers. One that is empty or makes no sense counts as unset.

pub struct Vars<'a>(pub &'a dyn Fn(&str) -> Option<String>);

impl Vars<'_> {
    pub fn text(&self, name: &str) -> Option<String> {
        let value = self.0(name)?;
        Some(value.trim().to_owned()).filter(|value| !value.is_empty())
    }

    pub fn number(&self, name: &str) -> Option<u32> {
        self.text(name)?.parse().ok()
    }

    pub fn has(&self, name: &str) -> bool {
        self.text(name).is_some()
    }
}
