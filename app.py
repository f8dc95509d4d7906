from pages.parts.frame import navigate

navigate()
