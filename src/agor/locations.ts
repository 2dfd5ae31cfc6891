import { join } from 'node:path';
import { Exit, errorText, Failure } from '../base/failure.ts';
import { readOperatorFile } from '../base/files.ts';
import { someText } from '../base/json.ts';
import { expandPath } from '../base/paths.ts';
import * as z from '../base/zod.ts';

export function agorConfigFile(agorHome: string): string {
  return join(agorHome, 'config.yaml');
}

/** `paths.data_home` from Agor's config.yaml, else Agor's home. */
export async function configuredDataHome(agorHome: string, home: string): Promise<string> {
  const file = agorConfigFile(agorHome);
  const text = readOperatorFile("Agor's", file);
  // A daemon keeps running while its config is being edited, so a slip elsewhere in that must stop no command.
  if (!text?.includes('data_home')) return agorHome;
  try {
    const { parseYamlText } = await import('../base/yaml.ts');
    const named = z.object({ paths: z.object({ data_home: someText }) }).safeParse(parseYamlText(text)).data
      ?.paths.data_home;
    return named === undefined ? agorHome : expandPath(named, home, agorHome);
  } catch (error) {
    throw new Failure(Exit.usage, `Agor's ${file} ${errorText(error)}.`, 'Correct it, or pass --data-home.');
  }
}
