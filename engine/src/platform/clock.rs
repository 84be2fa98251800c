//! From a date and time to an instant, by the C library's time zones.

#[derive(Clone, Copy)]
pub(crate) enum Zone {
    Utc,
    Local,
}

pub(crate) struct Calendar {
    pub year: i32,
    pub month: i32,
    pub day: i32,
    pub hour: i32,
    pub minute: i32,
    pub second: i32,
}

impl Calendar {
    /// Since 1970. `None` unless it is later than that, with each field in its range.
    pub fn seconds(&self, zone: Zone) -> Option<u64> {
        let Self { year, month, day, hour, minute, second } = *self;
        if !(1..=12).contains(&month) || !(1..=31).contains(&day) || hour > 23 || minute > 59 || second > 61 {
            return None;
        }
        // SAFETY: `tm` holds integers and one pointer, which may be null.
        let mut time: libc::tm = unsafe { std::mem::zeroed() };
        (time.tm_year, time.tm_mon, time.tm_mday) = (year - 1900, month - 1, day);
        (time.tm_hour, time.tm_min, time.tm_sec) = (hour, minute, second);
        // The zone's rules say whether it is summer time.
        time.tm_isdst = -1;
        // SAFETY: both only read and write `time`, and read the environment, which pipe never changes.
        let seconds = unsafe {
            match zone {
                Zone::Utc => libc::timegm(&mut time),
                Zone::Local => libc::mktime(&mut time),
            }
        };
        u64::try_from(seconds).ok().filter(|&seconds| seconds > 0)
    }
}
