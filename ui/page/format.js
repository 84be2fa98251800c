// Numbers, times and commands as text.

export const whole = (count) => count.toLocaleString("en-US");

export const counted = (count, noun) => `${whole(count)} ${noun}${count === 1 ? "" : "s"}`;

/** Five significant digits, or more where those would turn 0.999999 into 1. */
export function number(value, digits = 5) {
  if (Number.isInteger(value) && Math.abs(value) < 1e15) return String(value);
  const near = Number(value.toPrecision(digits));
  if (Math.abs(near) < 1e-4 || Math.abs(near) >= 1e15) return near.toExponential();
  return Number.isInteger(near) && digits < 17 ? number(value, digits + 1) : String(near);
}

/** A format for numbers up to `greatest` in size that lines up their points, and rounds none to a whole. */
export function aligned(greatest) {
  if (!(greatest >= 0.01 && greatest < 1e6)) return number;
  const decimals = Math.max(1, Math.min(4, 4 - Math.floor(Math.log10(greatest))));
  return (value) => {
    const text = value.toFixed(decimals);
    if (value !== 0 && Math.abs(value) < 10 ** (1 - decimals)) return number(value, 2);
    return Number.isInteger(Number(text)) && !Number.isInteger(value) ? number(value) : text;
  };
}

export function duration(seconds) {
  if (seconds < 10) return `${seconds.toFixed(seconds < 1 ? 2 : 1)} s`;
  const total = Math.round(seconds);
  if (total < 60) return `${total} s`;
  if (total < 3600) return `${Math.floor(total / 60)} min ${total % 60} s`;
  return `${Math.floor(total / 3600)} h ${Math.floor((total % 3600) / 60)} min`;
}

const CLOCK = new Intl.DateTimeFormat("en-GB", { hour: "2-digit", minute: "2-digit" });
const DAY = new Intl.DateTimeFormat("en-GB", { day: "numeric", month: "short" });

/** In the reader's time zone. */
export function moment(time) {
  const date = new Date(time);
  if (Number.isNaN(date.getTime())) return time;
  const year = date.getFullYear() === new Date().getFullYear() ? "" : ` ${date.getFullYear()}`;
  return `${DAY.format(date)}${year}, ${CLOCK.format(date)}`;
}

export function bytes(size) {
  const power = Math.min(4, Math.floor(Math.log2(Math.max(1, size)) / 10));
  return power ? `${(size / 1024 ** power).toFixed(1)} ${"KMGT"[power - 1]}iB` : `${size} B`;
}

/** Words as a line that a shell reads back as those words. */
export function command(words) {
  const quoted = (word) => (/^[\w%+,./:=@-]+$/.test(word) ? word : `'${word.replaceAll("'", "'\\''")}'`);
  return words.map(quoted).join(" ");
}
