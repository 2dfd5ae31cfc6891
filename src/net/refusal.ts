import { errorCode, errorText } from '../base/failure.ts';
import { within } from '../base/time.ts';
import { addressesOf } from './addresses.ts';
import { connectTo } from './connect.ts';

const ANSWER_MS = 3000;

/** Why the host cannot connect there, or undefined if it can. */
export async function refusalOnHost(host: string, port: number): Promise<string | undefined> {
  try {
    const addresses = await within(ANSWER_MS, addressesOf(host));
    if (!addresses) return 'timed out';
    return void (await connectTo(addresses, port, ANSWER_MS)).destroy();
  } catch (error) {
    return errorCode(error) ?? errorText(error);
  }
}
