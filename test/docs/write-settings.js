// npm run docs
import { writeFileSync } from 'node:fs';
import { SETTINGS_PAGE, settingsPage } from './settings-table.js';

writeFileSync(SETTINGS_PAGE, settingsPage());
