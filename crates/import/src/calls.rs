//! What a runtime call does, going by its name. HIP and CUDA name theirs alike.

use hsatap_trace::Activity;

/// A call that should return at once has blocked if it takes this long.
const LONG_NS: u64 = 100_000;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum CallKind {
    /// Its grid counts workgroups.
    Launch,
    /// Its grid counts work-items.
    LaunchOfItems,
    GraphLaunch,
    AsyncCopy,
    Blocking(Activity),
}

impl CallKind {
    /// Nothing for a call that neither submits work nor waits.
    pub fn of(name: &[u8]) -> Option<Self> {
        let name = str::from_utf8(name).ok()?;
        let has = |words: &[&str]| words.iter().any(|word| name.contains(word));
        let is_async = has(&["Async"]);
        Some(match () {
            () if has(&["GraphLaunch"]) => Self::GraphLaunch,
            () if has(&["ModuleLoad", "GraphInstantiate"]) => Self::Blocking(Activity::LoadingCode),
            () if has(&["Graph", "HostFunc"]) => return None,
            () if has(&["ExtModuleLaunch", "HccModuleLaunch"]) => Self::LaunchOfItems,
            () if has(&["Launch"]) => Self::Launch,
            () if has(&["Synchronize"]) => Self::Blocking(Activity::Synchronizing),
            () if has(&["Memcpy", "Memset"]) && is_async => Self::AsyncCopy,
            () if has(&["Memcpy", "Memset"]) => Self::Blocking(Activity::Copying),
            () if has(&["Malloc", "Free"]) && !is_async => Self::Blocking(Activity::Allocating),
            () => return None,
        })
    }

    pub fn activity(self) -> Activity {
        match self {
            Self::Launch | Self::LaunchOfItems | Self::GraphLaunch => Activity::Launching,
            Self::AsyncCopy => Activity::Copying,
            Self::Blocking(activity) => activity,
        }
    }

    /// Whether a call of this length is shown as a host call.
    pub fn blocks(self, duration_ns: u64) -> bool {
        matches!(self, Self::Blocking(_)) || duration_ns >= LONG_NS
    }
}
