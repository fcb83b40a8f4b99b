-- Decodes braid's packets, over UDP and over RoCE, in Wireshark or tshark. docs/wire.md explains them.
--
--   tshark -X lua_script:braid.lua -r CAPTURE -Y braid
--
-- or copy it to ~/.local/lib/wireshark/plugins. braid has no fixed port, so it goes by the header.
local VERSION = 7
local HEADER_SIZE, ENVELOPE_SIZE, REPLY_SIZE, WINDOW_CODE_MAX = 32, 24, 24, 240
local BRIEF_MARK, SEND_FIRST, SEND_ONLY = 0x80, 0, 4

local braid = Proto("braid", "braid")

local packet_kinds = { [0] = "FRAME", "CONTROL", "PIECE", "ACK", "PROBE", "HELLO", "HELLO_REPLY",
	"PING", "PONG", "FIN", "FIN_REPLY", "DATAGRAM" }
local frame_kinds = { [0] = "EAGER", "RTS", "MORE", "DATA", "VOID", "KEY", "CTS", "DONE",
	"REFUSED", "FLOW_CONTROL", "REVOKE", "RECEIPTS", "CLOSING", "ASK_SIBLING", "SIBLING", "EXPOSURE",
	"NOTES", "PORTION", "NEXT" }
local control_kinds = { [0] = "OFFER", "READY", "CLOSE" }
local verbs = { [0] = "write", "read", "atomic", "fetch" }

local fields = {}

local function define(type, name, label, ...)
	fields[name] = ProtoField[type]("braid." .. name, label, ...)
end

define("uint8", "version", "Version")
define("uint8", "kind", "Packet kind", base.DEC, packet_kinds)
define("bool", "is_brief", "Brief header", 8, nil, BRIEF_MARK)
define("bool", "ack_now", "Ack now", 8, nil, 0x01)
define("bool", "gave_up", "The sender gave up", 8, nil, 0x02)
define("uint8", "lane", "Lane", base.DEC, nil, 0xf0)
define("uint16", "to_rail", "Receiver's rail", base.DEC, nil, 0x001f)
define("uint16", "rail", "Sender's rail", base.DEC, nil, 0x03e0)
define("uint16", "flow", "Flow", base.DEC, nil, 0x3c00)
define("uint16", "window", "Window")
define("uint16", "serial", "Serial")
define("uint64", "to", "To", base.HEX)
define("uint64", "from", "From", base.HEX)
define("uint32", "sequence", "Sequence")
define("uint32", "ack", "Ack")
define("bytes", "held", "Frames held beyond the ack")
define("uint32", "rank", "Rank")
define("uint16", "endpoint", "Endpoint of the rank")
define("uint8", "control", "Handshake step", base.DEC, control_kinds)
define("uint32", "queue_pair", "Queue pair")
define("uint16", "piece.frame_size", "Size of the whole frame")
define("uint16", "piece.offset", "Offset")
define("uint8", "frame", "Frame kind", base.DEC, frame_kinds)
define("bool", "is_tagged", "Tagged", 8, nil, 0x01)
define("bool", "has_data", "Has CQ data", 8, nil, 0x02)
define("bool", "is_response", "Responds to an access", 8, nil, 0x10)
define("bool", "is_welcome", "Opens a connection", 8, nil, 0x20)
define("bool", "wants_receipt", "Wants a receipt", 8, nil, 0x40)
define("uint16", "receipts", "Receipts")
define("uint64", "length", "Length")
define("uint64", "tag", "Tag", base.HEX)
define("uint64", "data", "CQ data", base.HEX)
define("uint64", "ticket", "Ticket")
define("uint8", "verb", "Access", base.DEC, verbs)
define("uint64", "address", "Address", base.HEX)
define("uint64", "key", "Key", base.HEX)
define("uint32", "error", "Error")
define("bytes", "payload", "Payload")
braid.fields = fields

-- Gives a function that adds a field of `bytes` and returns its low 32 bits, or nil if a short
-- capture has cut it off.
local function reader(bytes, tree)
	return function(name, offset, size)
		if offset >= bytes:len() or offset + (size or 1) > bytes:len() then
			return nil
		end
		if not size then
			tree:add(fields[name], bytes(offset))
			return nil
		end
		tree:add_le(fields[name], bytes(offset, size))
		return bytes(offset, math.min(size, 4)):le_uint()
	end
end

local function has_bit(flags, bit)
	return math.floor(flags / bit) % 2 == 1
end

local function add_flags_and_tag(add)
	for _, name in ipairs({ "is_tagged", "has_data", "is_response", "is_welcome", "wants_receipt" }) do
		add(name, 1, 1)
	end
	add("tag", 8, 8)
	add("data", 16, 8)
end

local function dissect_message(bytes, add, is_eager)
	local flags, at = bytes(1, 1):uint(), ENVELOPE_SIZE
	local length

	add_flags_and_tag(add)
	add("receipts", 2, 2)
	if has_bit(flags, 4) then
		add("ticket", at, 8)
		length = add("length", at + 8, 8)
		at = at + 16
	else
		length = add("length", 4, 4)
	end
	if has_bit(flags, 8) and at + 8 <= bytes:len() then
		local range_count = bytes(at + 3, 1):uint()

		add("verb", at, 1)
		at = at + 8
		for _ = 1, range_count do
			add("address", at, 8)
			add("key", at + 16, 8)
			at = at + 24
		end
	end
	if is_eager then
		add("payload", at)
	end
	return string.format(" tag=0x%s length=%s", bytes(8, 8):le_uint64():tohex(), length or "?")
end

-- Each of these returns more words for the packet list.
local function dissect_frame(bytes, add)
	local name = frame_kinds[add("frame", 0, 1)] or "?"
	local words = ""

	if (name == "EAGER" or name == "RTS") and bytes:len() >= ENVELOPE_SIZE then
		words = dissect_message(bytes, add, name == "EAGER")
	elseif name == "MORE" or name == "DATA" or name == "VOID" or name == "SIBLING" or name == "EXPOSURE" or
		name == "NOTES" or name == "PORTION" then
		add("payload", 8)
	elseif name == "KEY" then
		add("key", 8, 8)
		add("address", 16, 8)
	elseif bytes:len() >= REPLY_SIZE then
		add("error", 4, 4)
		add("ticket", 8, 8)
		add("length", 16, 8)
	end
	return " " .. name .. words
end

local function dissect_record(bytes, add)
	if bytes:len() < 2 or not has_bit(bytes(1, 1):uint(), 8) then
		return ""
	end
	add("endpoint", 26, 2)
	return " rank=" .. (add("rank", 22, 4) or "?")
end

local bodies = {
	FRAME = dissect_frame,
	DATAGRAM = dissect_frame,
	HELLO = dissect_record,
	HELLO_REPLY = dissect_record,
	CONTROL = function(_, add)
		local step = control_kinds[add("control", 0, 1)] or "?"

		add("queue_pair", 16, 4)
		return " " .. step
	end,
	PIECE = function(_, add)
		add("piece.frame_size", 0, 2)
		add("piece.offset", 2, 2)
		add("payload", 8)
	end,
	ACK = function(_, add)
		add("held", 32)
	end,
}

local function is_header(bytes)
	if bytes:len() < HEADER_SIZE then
		return false
	end

	local window = bytes(3, 1):uint()
	return bytes(0, 1):uint() == VERSION and packet_kinds[bytes(1, 1):uint()] ~= nil
		and bytes(4, 2):le_uint() < 0x4000 and window >= 1 and window <= WINDOW_CODE_MAX
end

local function add_window(tree, byte)
	local code = byte:uint()

	tree:add(fields.window, byte, code < 128 and code or (code - 112) * 8)
end

local function dissect(bytes, packet, root)
	if not is_header(bytes) then
		return false
	end

	local tree = root:add(braid, bytes())
	local add = reader(bytes, tree)
	add("version", 0, 1)

	local kind = packet_kinds[add("kind", 1, 1)]
	add("ack_now", 2, 1)
	add("gave_up", 2, 1)
	add("lane", 2, 1)

	add_window(tree, bytes(3, 1))
	add("to_rail", 4, 2)
	add("rail", 4, 2)
	add("flow", 4, 2)
	add("serial", 6, 2)
	add("to", 8, 8)
	add("from", 16, 8)

	local numbers = string.format(" sequence=%u ack=%u", add("sequence", 24, 4), add("ack", 28, 4))
	local words
	if bodies[kind] and bytes:len() > HEADER_SIZE then
		local body = bytes(HEADER_SIZE):tvb()

		words = bodies[kind](body, reader(body, tree))
	end
	packet.cols.protocol = "braid"
	packet.cols.info = kind .. (words or "") .. numbers
	return true
end

local opcode = Field.new("infiniband.bth.opcode")

-- Only the first packet of a send has a header. The message's length shows only if it is the last too.
local function dissect_brief(bytes, packet, root)
	local operation = opcode() and opcode().value

	if bytes:len() < ENVELOPE_SIZE or bytes(0, 1):uint() ~= BRIEF_MARK
		or (operation ~= SEND_FIRST and operation ~= SEND_ONLY) then
		return false
	end

	local tree = root:add(braid, bytes())
	local add = reader(bytes, tree)
	add("is_brief", 0, 1)
	tree:add(fields.kind, 0):set_generated()
	tree:add(fields.frame, 0):set_generated()
	add_window(tree, bytes(2, 1))
	add_flags_and_tag(add)
	if operation == SEND_ONLY then
		tree:add(fields.length, UInt64(bytes:len() - ENVELOPE_SIZE)):set_generated()
	end
	add("payload", ENVELOPE_SIZE)
	packet.cols.protocol = "braid"
	packet.cols.info = string.format("BRIEF EAGER tag=0x%s sequence=..%02x ack=%u",
		bytes(8, 8):le_uint64():tohex(), bytes(3, 1):uint(), add("ack", 4, 4))
	return true
end

braid:register_heuristic("udp", dissect)
braid:register_heuristic("infiniband.payload", function(...)
	return dissect(...) or dissect_brief(...)
end)
