<stylesheet version="1.0" xmlns="http://www.w3.org/1999/XSL/Transform"><template match="item"><value-of select="concat(@id, string-length(.))"/></template></stylesheet>
