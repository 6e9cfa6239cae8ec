const exact = new Intl.NumberFormat("en", { maximumFractionDigits: 1 });
const short = new Intl.NumberFormat("en", { notation: "compact", maximumFractionDigits: 1 });
const clock = new Intl.DateTimeFormat("en", { timeStyle: "medium", hourCycle: "h23" });

export const count = (n) => exact.format(n);
export const compact = (n) => short.format(n);
export const time = (text) => clock.format(new Date(text));
export const sum = (numbers) => numbers.reduce((total, n) => total + n, 0);

export function bytes(n) {
  const units = ["B", "kB", "MB", "GB", "TB"];
  const power = Math.min(Math.floor(Math.log10(Math.max(n, 1)) / 3), units.length - 1);
  return `${count(n / 1000 ** power)} ${units[power]}`;
}
