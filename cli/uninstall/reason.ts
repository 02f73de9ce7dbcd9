/** Every pause and termination of an uninstall carries this reason, which scripts may match. */
export const UNINSTALL_REASON = 'Zonegate is being retired';
