import { asFailure, type Failure } from './failure.ts';

/** Only `fail` makes doctor's exit code non-zero. */
export interface Check {
  name: string;
  status: 'ok' | 'warn' | 'fail';
  observed: string;
  fix?: string;
}

export const ok = (name: string, observed: string): Check => ({ name, status: 'ok', observed });
export const caution = (name: string, observed: string, fix: string): Check => ({
  name,
  status: 'warn',
  observed,
  fix,
});
export const fault = (name: string, observed: string, fix: string): Check => ({ name, status: 'fail', observed, fix });
export const failed = (name: string, { what, fix }: Failure): Check => fault(name, what, fix);

/** A check that breaks is one more finding, and does not hide the others. */
export async function guarded(name: string, work: () => Check[] | Promise<Check[]>): Promise<Check[]> {
  try {
    return await work();
  } catch (error) {
    return [failed(name, asFailure(error))];
  }
}
