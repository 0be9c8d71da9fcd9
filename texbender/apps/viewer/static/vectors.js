// Three-vectors, as arrays.

export const dot = (a, b) => a[0] * b[0] + a[1] * b[1] + a[2] * b[2];
export const along = (start, direction, distance) => start.map((value, axis) => value + distance * direction[axis]);
export const minus = (a, b) => along(a, b, -1);
export const unit = (a) => a.map((value) => value / Math.hypot(...a));
export const cross = (a, b) => [a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]];
