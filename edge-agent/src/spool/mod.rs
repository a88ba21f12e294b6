//! A log of numbered items in a folder.
//!
//! It only appends to its newest file and deletes whole old ones, which is what flash likes best. Each file is named for
//! its first number. After a power cut it has all that was synced, and no half frame.

mod frame;

use std::{
    collections::VecDeque,
    fs::{self, File},
    io,
    os::unix::fs::{FileExt, OpenOptionsExt},
    path::{Path, PathBuf},
};

pub use frame::Frame;

#[derive(Clone, Copy)]
struct Segment {
    first: u64,
    bytes: u64,
}

pub struct Spool {
    folder: PathBuf,
    segment_bytes: u64,
    segments: VecDeque<Segment>,
    /// The last of them.
    newest: Option<File>,
    end: u64,
    bytes: u64,
    is_synced: bool,
}

pub struct Cursor {
    pub next: u64,
    /// The first number of a segment, its file, and an offset in it that is not past the frame with `next`.
    place: Option<(u64, File, u64)>,
}

impl Cursor {
    pub fn at(next: u64) -> Self {
        Self { next, place: None }
    }
}

impl Spool {
    /// Drops the frames that end after `limit`.
    pub fn open(folder: &Path, segment_bytes: u64, limit: u64) -> io::Result<Self> {
        fs::create_dir_all(folder)?;
        File::open(folder.join(".."))?.sync_all()?;
        let mut segments = Vec::new();
        for entry in fs::read_dir(folder)? {
            let entry = entry?;
            if let Some(first) =
                entry.file_name().to_str().and_then(|name| name.strip_suffix(".spool")?.parse().ok())
            {
                segments.push(Segment { first, bytes: entry.metadata()?.len() });
            }
        }
        segments.sort_unstable_by_key(|segment| segment.first);
        let mut spool = Self {
            folder: folder.into(),
            segment_bytes,
            segments: segments.into(),
            newest: None,
            end: 0,
            bytes: 0,
            is_synced: false,
        };
        while let Some(segment) = spool.segments.pop_back_if(|segment| segment.first >= limit) {
            fs::remove_file(spool.path(segment.first))?;
        }
        spool.cut_tail(limit)?;
        spool.bytes = spool.segments.iter().map(|segment| segment.bytes).sum();
        File::open(folder)?.sync_all()?;
        spool.sync()?;
        Ok(spool)
    }

    fn cut_tail(&mut self, limit: u64) -> io::Result<()> {
        let Some(Segment { first, bytes }) = self.segments.pop_back() else { return Ok(()) };
        let (file, mut sound) = (File::options().read(true).write(true).open(self.path(first))?, 0);
        self.end = first;
        while let Some((frame, end)) =
            frame::find(&file, sound, bytes)?.filter(|(frame, _)| frame.end() <= limit)
        {
            (self.end, sound) = (frame.end(), end);
        }
        file.set_len(sound)?;
        self.segments.push_back(Segment { first, bytes: sound });
        self.newest = Some(file);
        Ok(())
    }

    fn path(&self, first: u64) -> PathBuf {
        self.folder.join(format!("{first:020}.spool"))
    }

    /// The number that the next item gets.
    pub fn end(&self) -> u64 {
        self.end
    }

    /// All before this number has been released.
    pub fn start(&self) -> u64 {
        self.segments.front().map_or(self.end, |oldest| oldest.first)
    }

    pub fn skip_to(&mut self, number: u64) {
        self.end = self.end.max(number);
    }

    pub fn bytes(&self) -> u64 {
        self.bytes
    }

    pub fn append(&mut self, count: u32, payload: &[u8]) -> io::Result<()> {
        if self.segments.back().is_none_or(|newest| newest.bytes >= self.segment_bytes) {
            self.sync()?;
            self.newest =
                Some(File::options().write(true).create_new(true).mode(0o600).open(self.path(self.end))?);
            self.segments.push_back(Segment { first: self.end, bytes: 0 });
            File::open(&self.folder)?.sync_all()?;
        }
        let (Some(file), Some(segment)) = (&self.newest, self.segments.back_mut()) else {
            unreachable!("there is a newest segment")
        };
        let bytes = frame::encode(self.end, count, payload);
        file.write_all_at(&bytes, segment.bytes)?;
        segment.bytes += bytes.len() as u64;
        (self.end, self.bytes, self.is_synced) =
            (self.end + u64::from(count), self.bytes + bytes.len() as u64, false);
        Ok(())
    }

    pub fn sync(&mut self) -> io::Result<()> {
        self.newest.as_ref().filter(|_| !self.is_synced).map_or(Ok(()), File::sync_data)?;
        self.is_synced = true;
        Ok(())
    }

    /// Deletes the files that have nothing from `number` on. The newest stays, and so keeps the numbering.
    pub fn release(&mut self, number: u64) -> io::Result<()> {
        while let Some(&oldest) = self.segments.front()
            && self.segments.get(1).is_some_and(|next| next.first <= number)
        {
            fs::remove_file(self.path(oldest.first))?;
            self.segments.pop_front();
            self.bytes -= oldest.bytes;
        }
        Ok(())
    }

    /// The next frame that has anything from the cursor on. It starts after the cursor only if some were damaged.
    pub fn read(&self, cursor: &mut Cursor) -> io::Result<Option<Frame>> {
        let start = self.segments.partition_point(|segment| segment.first <= cursor.next).saturating_sub(1);
        for segment in self.segments.range(start..) {
            cursor.place.take_if(|(first, ..)| *first != segment.first);
            let (_, file, offset) = match &mut cursor.place {
                Some(place) => place,
                none => none.insert((segment.first, File::open(self.path(segment.first))?, 0)),
            };
            while let Some((frame, end)) = frame::find(file, *offset, segment.bytes)? {
                *offset = end;
                if frame.end() > cursor.next {
                    cursor.next = frame.end();
                    return Ok(Some(frame));
                }
            }
        }
        Ok(None)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn payload(number: u64) -> Vec<u8> {
        format!("EbS item {number} ").repeat(number as usize % 4).into_bytes()
    }

    fn filled(folder: &Path, segment_bytes: u64, frames: u64) -> Spool {
        let mut spool = Spool::open(folder, segment_bytes, u64::MAX).unwrap();
        (0..frames).for_each(|_| spool.append(2, &payload(spool.end() / 2)).unwrap());
        spool
    }

    fn numbers(spool: &Spool, from: u64) -> Vec<u64> {
        let mut cursor = Cursor::at(from);
        let frames = std::iter::from_fn(|| spool.read(&mut cursor).unwrap());
        frames
            .inspect(|frame| assert_eq!(frame.payload, payload(frame.first / 2)))
            .map(|frame| frame.first / 2)
            .collect()
    }

    #[test]
    fn a_cut_at_any_byte_leaves_whole_frames_and_room_for_more() {
        let folder = tempfile::tempdir().unwrap();
        let path = filled(folder.path(), 1 << 20, 5).path(0);
        let whole = fs::read(&path).unwrap();
        let ends = Vec::from_iter((0..5).scan(0, |end, number| {
            *end += frame::encode(0, 2, &payload(number)).len();
            Some(*end)
        }));
        for cut in 0..=whole.len() {
            // A file system may have set the size and not the bytes.
            for filler in [&[][..], &[0xff; 99]] {
                fs::write(&path, [&whole[..cut], filler].concat()).unwrap();
                let kept = ends.partition_point(|&end| end <= cut) as u64;
                assert_eq!(
                    numbers(&filled(folder.path(), 1 << 20, 2), 0),
                    Vec::from_iter(0..kept + 2),
                    "{cut}"
                );
            }
        }
    }

    #[test]
    fn a_flipped_bit_costs_only_its_own_frame() {
        let folder = tempfile::tempdir().unwrap();
        let spool = filled(folder.path(), 1 << 20, 5);
        let whole = fs::read(spool.path(0)).unwrap();
        for place in 0..whole.len() {
            let mut damaged = whole.clone();
            damaged[place] ^= 1 << (place % 8);
            fs::write(spool.path(0), damaged).unwrap();
            assert_eq!(numbers(&spool, 0).len(), 4, "{place}");
        }
    }

    #[test]
    fn it_reads_from_any_number_and_frees_what_is_released() {
        let folder = tempfile::tempdir().unwrap();
        let mut spool = filled(folder.path(), 100, 40);
        for number in 0..=80 {
            spool.release(number).unwrap();
            assert_eq!(numbers(&spool, number), Vec::from_iter(number / 2..40));
        }
        assert!(spool.bytes() < 200 && fs::read_dir(folder.path()).unwrap().count() == 1);
    }

    #[test]
    fn it_can_be_opened_as_it_was_at_an_earlier_number() {
        for limit in 0..20 {
            let folder = tempfile::tempdir().unwrap();
            filled(folder.path(), 100, 20);
            let spool = Spool::open(folder.path(), 100, 2 * limit).unwrap();
            assert_eq!((numbers(&spool, 0), spool.end()), (Vec::from_iter(0..limit), 2 * limit));
        }
    }
}
