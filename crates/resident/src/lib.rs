//! Gives back memory that a long-running process has finished with.

use std::fs;
use std::ops::Range;

/// Returns the heap's free pages to the kernel. By itself, glibc returns only those at the very end of a heap.
pub fn trim() {
    // SAFETY: it takes the allocator's own locks, and touches only what is free.
    #[cfg(target_env = "gnu")]
    #[allow(unsafe_code)]
    unsafe {
        libc::malloc_trim(0);
    }
}

/// Unmaps the unchanged, read-only pages of the program. Those that are needed again come back by themselves.
///
/// The kernel maps a program's pages in runs, around each one that is used. Starting up uses a few in every run, so
/// a process that then only waits would keep much of the binary in its working set.
pub fn shed() {
    let Ok(mappings) = fs::read_to_string("/proc/self/smaps") else { return };
    for range in unchanged(&mappings, shed as fn() as usize) {
        // SAFETY: the range is a mapping of the program's file, which lasts as long as the process. It is not writable
        // and has no private page, so each page reads the same after it has been dropped.
        #[allow(unsafe_code)]
        unsafe {
            libc::madvise(range.start as *mut libc::c_void, range.len(), libc::MADV_DONTNEED);
        }
    }
}

/// Like [`shed`], and also frees the cached pages that no other process maps. They must then be read from the disk.
///
/// A file that was just written is cached in blocks of up to 2 MiB, which some kernels map whole.
pub fn evict() {
    shed();
    if let Ok(program) = fs::File::open("/proc/self/exe") {
        let _ = rustix::fs::fadvise(program, 0, None, rustix::fs::Advice::DontNeed);
    }
}

struct Mapping<'a> {
    range: Range<usize>,
    is_writable: bool,
    /// Its device and inode.
    file: (&'a str, &'a str),
    /// Relocations and breakpoints make private copies of pages, which dropping would undo.
    has_private_pages: bool,
}

/// Those mappings in the text of `smaps` that are just as the file that holds the address `own` has them.
fn unchanged(smaps: &str, own: usize) -> Vec<Range<usize>> {
    let mut mappings: Vec<Mapping<'_>> = Vec::new();
    for line in smaps.lines() {
        match (&line.split_whitespace().collect::<Vec<_>>()[..], mappings.last_mut()) {
            (["Anonymous:", size, _], Some(last)) => last.has_private_pages = *size != "0",
            (["Swap:", size, _], Some(last)) => last.has_private_pages |= *size != "0",
            ([range, rights, _, device, inode, ..], _) if let Some(range) = addresses(range) => {
                let is_writable = rights.contains('w');
                mappings.push(Mapping { range, is_writable, file: (device, inode), has_private_pages: true });
            }
            _ => {}
        }
    }
    let program = mappings.iter().find(|each| each.range.contains(&own)).map(|each| each.file);
    mappings.retain(|each| Some(each.file) == program && each.file.1 != "0");
    mappings
        .into_iter()
        .filter(|each| !each.is_writable && !each.has_private_pages)
        .map(|each| each.range)
        .collect()
}

fn addresses(text: &str) -> Option<Range<usize>> {
    let (start, end) = text.split_once('-')?;
    Some(usize::from_str_radix(start, 16).ok()?..usize::from_str_radix(end, 16).ok()?)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_programs_own_pages_that_nothing_has_changed_are_dropped() {
        let mapping = |range, rights, inode, anonymous, swap| {
            format!(
                "{range} {rights} 0 fe:00 {inode} /a b\nAnonymous: {anonymous} kB\nSwap: {swap} kB\nVmFlags: rd mr mw me sd\n"
            )
        };
        let smaps = [
            mapping("10-20", "r--p", 7, 0, 0),
            mapping("20-30", "r-xp", 7, 0, 0),
            mapping("30-40", "r--p", 7, 4, 0),
            mapping("40-50", "r--p", 7, 0, 4),
            mapping("50-60", "rw-p", 7, 0, 0),
            mapping("60-70", "r-xp", 8, 0, 0),
        ];
        assert_eq!(unchanged(&smaps.concat(), 0x28), [0x10..0x20, 0x20..0x30]);
        assert_eq!(unchanged(&smaps.concat(), 0x99), []);
    }

    #[test]
    fn the_program_goes_on_without_the_pages_of_a_table_that_it_has_read() {
        static TABLE: [u8; 8 << 20] = [1; 8 << 20];
        let sum = || {
            std::hint::black_box(&TABLE).iter().step_by(4096).map(|each| usize::from(*each)).sum::<usize>()
        };
        let resident = || {
            fs::read_to_string("/proc/self/statm")
                .unwrap()
                .split(' ')
                .nth(1)
                .unwrap()
                .parse::<usize>()
                .unwrap()
        };
        let (first, before) = (sum(), resident());
        shed();
        assert!(resident() < before);
        assert_eq!(sum(), first);
    }
}
