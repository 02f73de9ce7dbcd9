/** The reason on every pause and termination that `retire` causes. */
export const RETIRING = 'Zonegate is being retired';
