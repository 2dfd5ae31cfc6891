/** Pins what a profile or a variable could otherwise change: the acq that we know, and an msb that runs on this host. */
export function acqEnv(backend: string): Record<string, string> {
  return { ...(backend !== 'auto' && { ACQ_BACKEND: backend }), ACQ_IMPL: 'bash', MSB_BACKEND: 'local' };
}
