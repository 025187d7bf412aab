//! Turns the records of a Windows console into the events that a Unix terminal would give.
//!
//! crossterm's own reader stays bound to the first console that it saw, so it cannot follow a session to another. It
//! also loses characters beyond U+FFFF, and gives AltGr as Ctrl+Alt.

use crossterm::event::{Event, KeyCode, KeyEvent, KeyModifiers, MouseButton, MouseEvent, MouseEventKind};

const ALT_PRESSED: u32 = 0x03;
const CONTROL_PRESSED: u32 = 0x0c;
const SHIFT_PRESSED: u32 = 0x10;
const MOUSE_MOVED: u32 = 1;
const WHEEL_TURNED: u32 = 4;
const WHEEL_TILTED: u32 = 8;
const ALT_KEY: u16 = 0x12;
const BUTTONS: [(u32, MouseButton); 3] = [(1, MouseButton::Left), (2, MouseButton::Right), (4, MouseButton::Middle)];

#[derive(Clone, Copy)]
pub struct KeyRecord {
    pub is_down: bool,
    pub virtual_key: u16,
    /// The UTF-16 unit that it typed, or 0.
    pub unit: u16,
    pub control_keys: u32,
}

#[derive(Clone, Copy)]
pub struct MouseRecord {
    pub column: u16,
    pub row: u16,
    pub buttons: u32,
    pub flags: u32,
    pub control_keys: u32,
}

#[derive(Default)]
pub struct ConsoleDecoder {
    high_surrogate: Option<u16>,
    held_buttons: u32,
}

impl ConsoleDecoder {
    pub fn key(&mut self, record: KeyRecord) -> Option<Event> {
        // A character that is on no key is typed as an Alt code, and comes with the release of Alt.
        let is_alt_code = record.virtual_key == ALT_KEY && record.unit != 0;
        if record.is_down == is_alt_code {
            return None;
        }
        let mut modifiers = modifiers_of(record.control_keys);
        let has_control = modifiers.contains(KeyModifiers::CONTROL);
        let code = match (record.virtual_key, record.unit) {
            (_, 0x0a) => {
                modifiers = KeyModifiers::CONTROL;
                KeyCode::Char('j')
            }
            (0x09, _) if modifiers.contains(KeyModifiers::SHIFT) => KeyCode::BackTab,
            (key, _) if let Some(code) = named_key(key) => code,
            (key @ (0x20 | 0x41..=0x5a), 0..=0x20) if has_control || modifiers.contains(KeyModifiers::ALT) => {
                KeyCode::Char(char::from(key as u8).to_ascii_lowercase())
            }
            (_, 0x09) => KeyCode::Tab,
            (_, 0x0d) => KeyCode::Enter,
            (_, 0x1b) => KeyCode::Esc,
            // These are Ctrl with \, ], ^ and _, which a Unix terminal reports as Ctrl with 4 to 7.
            (_, unit @ 0x1c..=0x1f) => KeyCode::Char(char::from(unit as u8 - 0x1c + b'4')),
            (_, 0..0x20) => return None,
            (_, unit) => {
                // AltGr is reported as Ctrl+Alt, which by itself types nothing.
                if is_alt_code || modifiers.contains(KeyModifiers::CONTROL | KeyModifiers::ALT) {
                    modifiers.remove(KeyModifiers::CONTROL | KeyModifiers::ALT);
                }
                let character = self.character(unit)?;
                modifiers.set(KeyModifiers::SHIFT, character.is_uppercase());
                KeyCode::Char(character)
            }
        };
        Some(Event::Key(KeyEvent::new(code, modifiers)))
    }

    /// Motion without a button gives no event.
    pub fn mouse(&mut self, record: MouseRecord) -> Option<Event> {
        let first_of = |buttons: u32| BUTTONS.iter().find(|(bit, _)| buttons & bit != 0).map(|(_, button)| *button);
        let kind = match record.flags {
            // The upper half holds the distance, with its sign.
            WHEEL_TURNED if record.buttons.cast_signed() < 0 => MouseEventKind::ScrollDown,
            WHEEL_TURNED => MouseEventKind::ScrollUp,
            WHEEL_TILTED => return None,
            MOUSE_MOVED => MouseEventKind::Drag(first_of(record.buttons)?),
            _ => {
                let held_before = std::mem::replace(&mut self.held_buttons, record.buttons);
                match first_of(record.buttons & !held_before) {
                    Some(pressed) => MouseEventKind::Down(pressed),
                    None => MouseEventKind::Up(first_of(held_before & !record.buttons)?),
                }
            }
        };
        let modifiers = modifiers_of(record.control_keys);
        Some(Event::Mouse(MouseEvent { kind, column: record.column, row: record.row, modifiers }))
    }

    fn character(&mut self, unit: u16) -> Option<char> {
        let high = self.high_surrogate.take();
        match unit {
            0xd800..0xdc00 => {
                self.high_surrogate = Some(unit);
                None
            }
            0xdc00..0xe000 => char::decode_utf16([high?, unit]).next()?.ok(),
            _ => char::from_u32(unit.into()),
        }
    }
}

fn modifiers_of(control_keys: u32) -> KeyModifiers {
    let mut modifiers = KeyModifiers::NONE;
    modifiers.set(KeyModifiers::ALT, control_keys & ALT_PRESSED != 0);
    modifiers.set(KeyModifiers::CONTROL, control_keys & CONTROL_PRESSED != 0);
    modifiers.set(KeyModifiers::SHIFT, control_keys & SHIFT_PRESSED != 0);
    modifiers
}

fn named_key(virtual_key: u16) -> Option<KeyCode> {
    Some(match virtual_key {
        0x08 => KeyCode::Backspace,
        0x09 => KeyCode::Tab,
        0x0d => KeyCode::Enter,
        0x1b => KeyCode::Esc,
        0x21 => KeyCode::PageUp,
        0x22 => KeyCode::PageDown,
        0x23 => KeyCode::End,
        0x24 => KeyCode::Home,
        0x25 => KeyCode::Left,
        0x26 => KeyCode::Up,
        0x27 => KeyCode::Right,
        0x28 => KeyCode::Down,
        0x2d => KeyCode::Insert,
        0x2e => KeyCode::Delete,
        0x70..=0x87 => KeyCode::F((virtual_key - 0x6f) as u8),
        _ => return None,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    const LEFT_CONTROL: u32 = 0x08;
    const ALT_GR: u32 = 0x09;

    /// Presses and releases each key in turn.
    fn typed(keys: &[(u16, u16, u32)]) -> Vec<(KeyCode, KeyModifiers)> {
        let mut decoder = ConsoleDecoder::default();
        let records = keys.iter().flat_map(|&(virtual_key, unit, control_keys)| {
            [true, false].map(|is_down| KeyRecord { is_down, virtual_key, unit, control_keys })
        });
        let events = records.filter_map(|record| decoder.key(record)?.as_key_event());
        events.map(|key| (key.code, key.modifiers)).collect()
    }

    #[test]
    fn text_is_typed_once_however_it_was_made() {
        let keys = [
            (0x41, 0x61, 0),
            (0x10, 0, SHIFT_PRESSED),
            (0xbf, 0x3f, SHIFT_PRESSED),
            (0x51, 0x40, ALT_GR),
            (0, 0x8336, 0),
            (0, 0xd83c, 0),
            (0, 0xdf75, 0),
            (ALT_KEY, 0xe9, 0),
        ];
        let expected: Vec<_> = "a?@茶🍵é".chars().map(|c| (KeyCode::Char(c), KeyModifiers::NONE)).collect();
        assert_eq!(typed(&keys), expected);
    }

    #[test]
    fn keys_with_modifiers_are_as_a_unix_terminal_gives_them() {
        let keys =
            [(0x43, 3, LEFT_CONTROL), (0x42, 0x62, 2), (9, 9, SHIFT_PRESSED), (0x0d, 0x0a, LEFT_CONTROL), (0x72, 0, 0)];
        let expected = [
            (KeyCode::Char('c'), KeyModifiers::CONTROL),
            (KeyCode::Char('b'), KeyModifiers::ALT),
            (KeyCode::BackTab, KeyModifiers::SHIFT),
            (KeyCode::Char('j'), KeyModifiers::CONTROL),
            (KeyCode::F(3), KeyModifiers::NONE),
        ];
        assert_eq!(typed(&keys), expected);
    }

    #[test]
    fn the_mouse_gives_presses_drags_and_the_wheel() {
        let mut decoder = ConsoleDecoder::default();
        let records = [(0, MOUSE_MOVED), (1, 0), (1, MOUSE_MOVED), (0, 0), (0xff88_0000, WHEEL_TURNED)];
        let events = records.into_iter().filter_map(|(buttons, flags)| {
            decoder.mouse(MouseRecord { column: 1, row: 2, buttons, flags, control_keys: 0 })?.as_mouse_event()
        });
        let left = MouseButton::Left;
        assert_eq!(
            events.map(|event| event.kind).collect::<Vec<_>>(),
            [
                MouseEventKind::Down(left),
                MouseEventKind::Drag(left),
                MouseEventKind::Up(left),
                MouseEventKind::ScrollDown
            ]
        );
    }
}
